control_headers = declare_dependency(include_directories: include_directories('.'))

# Each folder may use those before it.
subdir('store')
subdir('cache')
subdir('stats')
subdir('protocol')
subdir('server')
