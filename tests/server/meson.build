test('budget', executable('budget_test', 'budget_test.c', dependencies: [cmocka, server]))
