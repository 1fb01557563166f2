foreach name : ['client']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, client_internals]),
    timeout: 60)
endforeach
