test('wire', executable('wire_test', 'wire_test.c', dependencies: [plan, cmocka]))
test('responder', executable('responder_test', 'responder_test.c',
  include_directories: test_includes,
  link_with: store_fixture,
  dependencies: [cache, udp, cmocka],
))
