test('budget', executable('budget_test', 'budget_test.c', dependencies: [cmocka, server]))
executable('hand_off', 'hand_off.c', dependencies: udp)
