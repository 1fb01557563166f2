cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

test_includes = include_directories('.')

subdir('base')
subdir('store')
subdir('protocol')
subdir('packets')
subdir('server')
subdir('reports')
subdir('bench')
subdir('fuzz')
subdir('chaos')
subdir('guest')
subdir('cluster')
subdir('invalidation')
