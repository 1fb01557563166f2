ledger_sources = files('ledger.c', 'value.c')

executable('checked_load',
  ledger_sources, 'load.c', 'query.c', 'tcp_reader.c', 'udp_reader.c', 'writer.c',
  dependencies: [remote, threads],
)
executable('record_history', 'record_history.c', dependencies: [remote, threads])

test('ledger', executable('ledger_test',
  ledger_sources, 'ledger_test.c',
  dependencies: [base, cmocka, threads],
))
test('pinned_page', executable('pinned_page_test', 'pinned_page_test.c', dependencies: [cache, cmocka]))
