reports_sources = files(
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
reports_dependencies = [cache, compiler.find_library('m'), compiler.find_library('resolv')]
reports = declare_dependency(
  link_with: static_library('reports', reports_sources, dependencies: reports_dependencies),
  dependencies: reports_dependencies,
)
