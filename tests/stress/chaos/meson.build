oracle_sources = files('oracle.c', 'value.c')

executable('checked_load',
  oracle_sources, 'load.c', 'query.c', 'tcp_reader.c', 'udp_reader.c', 'writer.c',
  dependencies: [net, test_headers],
)
executable('record_history', 'record_history.c', dependencies: net)

test('oracle', executable('oracle_test', oracle_sources, 'oracle_test.c',
  dependencies: [unit, base, threads],
))
