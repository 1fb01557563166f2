store_fixture = static_library('store_fixture', 'fixture.c',
  include_directories: test_includes,
  dependencies: [cache, cmocka],
)
foreach name : ['adoption', 'crash', 'lane', 'memory', 'torture']
  program = executable(name + '_test', name + '_test.c',
    include_directories: test_includes,
    link_with: store_fixture,
    dependencies: [cache, cmocka],
  )
  test(name, program, timeout: 60)
endforeach
