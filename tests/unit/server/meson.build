foreach name : ['budget', 'census', 'hot']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, server]),
    timeout: 60)
endforeach
