daemon_includes = include_directories('.')

subdir('port')

dataplane_program = executable('memlane-dataplane',
  'border.c', 'capture.c', 'crew.c', 'exception.c', 'harbor.c', 'lcore.c', 'lookout.c', 'main.c',
  'netlink.c', 'netwatch.c', 'outbox.c', 'privileges.c', 'settings.c',
  dependencies: [
    control_settings, ports, dependency('libcap'), dependency('libmnl'), dependency('libpcap'),
    dependency('libsystemd'),
  ],
  install: true,
)
