foreach name : ['base', 'host_port']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, config]),
    timeout: 60)
endforeach
