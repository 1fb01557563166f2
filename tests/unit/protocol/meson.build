foreach name : ['lane', 'parser', 'responder', 'session', 'shedder']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, cache_fixture, protocol, udp]),
    timeout: 60)
endforeach
