foreach name : ['bench']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, bench]),
    timeout: 60)
endforeach
