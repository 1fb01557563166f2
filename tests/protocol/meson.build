test('parser', executable('parser_test', 'parser_test.c', dependencies: [proto, cmocka]))
test('session', executable('session_test', 'session_test.c', dependencies: [commands, cmocka]))
