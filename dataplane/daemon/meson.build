daemon_includes = include_directories('.')

subdir('port')
