control_includes = include_directories('.')

subdir('cache')
subdir('reports')
subdir('commands')
subdir('server')
