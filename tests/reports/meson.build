foreach name : ['census', 'hot']
  test(name, executable(name + '_test', name + '_test.c', dependencies: [reports, cmocka]))
endforeach
executable('publish_status', 'publish_status.c', dependencies: store)
