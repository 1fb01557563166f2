store_writer_sources = files(
  'create.c',
  'evacuation.c',
  'heap.c',
  'index_write.c',
  'layout_change.c',
  'lock.c',
  'memory.c',
  'migration.c',
  'rebuild.c',
  'reclaim.c',
  'writer.c',
)
store_writer_dependencies = [control_headers, store, dependency('numa')]
store_writer = declare_dependency(
  link_with: static_library('store_writer', store_writer_sources, dependencies: store_writer_dependencies),
  dependencies: store_writer_dependencies,
)
