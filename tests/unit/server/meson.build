foreach name : ['budget', 'hot_keys', 'login', 'prefix_stats', 'traffic']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, server]),
    timeout: 60)
endforeach
