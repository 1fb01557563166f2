stats_sources = files(
  'audit.c',
  'dataplane_stats.c',
  'detail.c',
  'groups.c',
  'hot_keys.c',
  'item_sizes.c',
  'key_dump.c',
  'metrics.c',
  'prefix_stats.c',
  'samples.c',
  'stats.c',
  'sketch.c',
  'totals.c',
  'traffic.c',
  'watch.c',
  'watch_line.c',
)
stats_dependencies = [cache, front_end, compiler.find_library('m'), compiler.find_library('resolv')]
stats = declare_dependency(
  link_with: static_library('stats', stats_sources, dependencies: stats_dependencies),
  dependencies: stats_dependencies,
)
