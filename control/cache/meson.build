cache_sources = files(
  'alloc.c',
  'cache.c',
  'change_check.c',
  'class_weight.c',
  'eviction.c',
  'expiry.c',
  'ghosts.c',
  'guard.c',
  'inspect.c',
  'locked_key.c',
  'operations.c',
  'page_move.c',
  'pool_change.c',
  'pools.c',
  'recovery.c',
  'resize.c',
  'size_class.c',
  'value_ref.c',
  'worker.c',
)
cache_dependencies = [store_writer, compiler.find_library('m')]
cache = declare_dependency(
  link_with: static_library('cache', cache_sources, dependencies: cache_dependencies),
  dependencies: cache_dependencies,
)
