store_fixture = static_library('store_fixture', 'fixture.c',
  include_directories: test_includes,
  dependencies: [cache, cmocka],
)
foreach name : ['adoption', 'bounded_work', 'crash', 'lane', 'memory', 'policy', 'torture']
  program = executable(name + '_test', name + '_test.c',
    include_directories: test_includes,
    link_with: store_fixture,
    dependencies: [cache, cmocka, compiler.find_library('m')],
  )
  test(name, program, timeout: 60)
endforeach
