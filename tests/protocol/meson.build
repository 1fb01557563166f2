test('parser', executable('parser_test', 'parser_test.c', dependencies: [proto, cmocka]))
