test('wire', executable('wire_test', 'wire_test.c', dependencies: [plan, cmocka]))
test('responder', executable('responder_test', 'responder_test.c',
  include_directories: test_includes,
  link_with: store_fixture,
  dependencies: [cache, udp, cmocka],
))
test('shedder', executable('shedder_test', 'shedder_test.c', dependencies: [udp, cmocka]))
if dpdk.found()
  test('outbox', executable('outbox_test', 'outbox_test.c',
    objects: dataplane_program.extract_objects('border.c', 'exception.c', 'outbox.c'),
    dependencies: [ports, compiler.find_library('rte_net_ring'), cmocka],
  ))
endif
