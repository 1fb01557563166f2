common_headers = declare_dependency(include_directories: include_directories('.'))

subdir('common')
# It needs no DPDK, so its units and its fuzzer are in every build.
subdir('udp')

if not dpdk.found()
  subdir_done()
endif

subdir('port')

dataplane_program = executable('memlane-dataplane',
  'capture.c',
  'exception.c',
  'main.c',
  'netlink.c',
  'netwatch.c',
  'port_stats.c',
  'ports.c',
  'privileges.c',
  'rxtx.c',
  'settings.c',
  'tx_buffer.c',
  'worker.c',
  'workers.c',
  dependencies: [
    ports, udp, dependency('libcap'), dependency('libmnl'), dependency('libpcap'),
    dependency('libsystemd'),
  ],
  install: true,
)
