ledger_sources = files('ledger.c', 'value.c')

executable('checked_load',
  ledger_sources, 'load.c', 'query.c', 'tcp_reader.c', 'udp_reader.c', 'writer.c',
  dependencies: [net, test_headers],
)
executable('record_history', 'record_history.c', dependencies: net)

test('ledger', executable('ledger_test', ledger_sources, 'ledger_test.c',
  dependencies: [unit, base, threads],
))
