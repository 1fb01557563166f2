test('sizing', executable('sizing_test', 'sizing_test.c', dependencies: [unit, cache_fixture, stats]),
  timeout: 60)
