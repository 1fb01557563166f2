bench_dependencies = [
  cluster_commands,
  remote,
  threads,
  udp,
  xxhash,
  dependency('jansson'),
  compiler.find_library('m'),
]
bench = declare_dependency(
  link_with: static_library('bench',
    files(
      'bench.c',
      'datagram.c',
      'dataset.c',
      'flow.c',
      'herd.c',
      'histogram.c',
      'load.c',
      'pipeline.c',
      'progress.c',
      'reply.c',
      'report.c',
      'scenario.c',
      'scenarios/cluster.c',
      'scenarios/density.c',
      'scenarios/echo.c',
      'scenarios/expiry.c',
      'scenarios/get.c',
      'scenarios/herd.c',
      'scenarios/replay.c',
      'scenarios/shift.c',
      'stencil.c',
      'tcp.c',
      'trace.c',
      'twitter.c',
      'udp.c',
    ),
    dependencies: bench_dependencies,
  ),
  dependencies: bench_dependencies,
)
memlane_dependencies += bench

if dpdk.found()
  executable('memlane-load',
    files('dpdk/echo.c', 'dpdk/link.c', 'dpdk/main.c', 'dpdk/transport.c', 'dpdk/unchecked.c'),
    dependencies: [bench, ports],
    install: true,
  )
endif
