# Each folder may use those before it.
subdir('base')
subdir('store')
subdir('proto')
subdir('net')
subdir('config')
subdir('topology')
subdir('server')
