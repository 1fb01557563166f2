shared_includes = include_directories('.')

subdir('base')
subdir('store')
subdir('proto')
subdir('udp')
subdir('plan')
