steps_script = import('fs').read('pktgen/steps.lua')
steps_script = steps_script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'steps_script.h', configuration: {'STEPS_SCRIPT': '"' + steps_script + '"'})

bench_dependencies = [
  client_internals,
  topology,
  threads,
  xxhash,
  dependency('jansson'),
  compiler.find_library('m'),
]
bench = declare_dependency(
  link_with: static_library('bench',
    files(
      'bench.c',
      'cluster_options.c',
      'datagram.c',
      'dataset.c',
      'fleet.c',
      'flow.c',
      'herd.c',
      'histogram.c',
      'load.c',
      'pipeline.c',
      'pktgen/capture.c',
      'pktgen/command.c',
      'pktgen/rss.c',
      'plot.c',
      'popularity.c',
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
      'scenarios/lease.c',
      'scenarios/reconnect.c',
      'scenarios/replay.c',
      'scenarios/set.c',
      'scenarios/shift.c',
      'scenarios/sweep.c',
      'stencil.c',
      'tcp.c',
      'trace.c',
      'twitter.c',
      'udp.c',
      'unused_options.c',
      'workload.c',
      'writer.c',
    ),
    dependencies: bench_dependencies,
  ),
  dependencies: bench_dependencies,
)

if dpdk.found()
  executable('memlane-load',
    files('dpdk/echo.c', 'dpdk/link.c', 'dpdk/main.c', 'dpdk/transport.c', 'dpdk/unchecked.c'),
    dependencies: [bench, ports],
    install: true,
  )
endif
