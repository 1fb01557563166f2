unit = [cmocka, test_headers]

subdir('common')
subdir('cache')
subdir('protocol')
subdir('server')
subdir('sizing')
subdir('dataplane')
subdir('libmemlane')
subdir('bench')
subdir('cli')
subdir('sync')
