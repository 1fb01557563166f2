test('bench', executable('bench_test', 'bench_test.c', dependencies: [bench, cmocka]))
