stats_sources = files(
  'audit.c',
  'census.c',
  'dump.c',
  'evictions.c',
  'general.c',
  'hot.c',
  'memory.c',
  'metrics.c',
  'prefix.c',
  'queues.c',
  'report.c',
  'reports.c',
  'settings.c',
  'sink.c',
  'sizes.c',
  'sketch.c',
  'summary.c',
  'totals.c',
)
stats_dependencies = [cache, compiler.find_library('m'), compiler.find_library('resolv')]
stats = declare_dependency(
  link_with: static_library('stats', stats_sources, dependencies: stats_dependencies),
  dependencies: stats_dependencies,
)
