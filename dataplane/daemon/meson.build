daemon_includes = include_directories('.')

subdir('port')

executable('memlane-dataplane', 'crew.c', 'lcore.c', 'main.c', 'privileges.c', 'settings.c',
  dependencies: [ports, dependency('libcap'), dependency('libsystemd')],
  install: true,
)
