foreach name : ['client']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, client_internals]),
    timeout: 60)
endforeach

test('history', executable('history_test', 'history_test.c', link_args: '-Wl,--wrap=getaddrinfo',
  dependencies: [unit, client_internals]), timeout: 60)
