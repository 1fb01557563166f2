tool_headers = declare_dependency(include_directories: include_directories('.'))

subdir('libmemlane')
subdir('bench')
subdir('cli')
subdir('router')
subdir('sync')
subdir('packaging')
