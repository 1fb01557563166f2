store_sources = files(
  'adopt.c',
  'attach.c',
  'create.c',
  'file.c',
  'grace.c',
  'heap.c',
  'index_write.c',
  'item.c',
  'lane.c',
  'placement.c',
  'reader.c',
  'rebuild.c',
  'reclaim.c',
  'slab.c',
  'store.c',
  'survey.c',
  'survey_header.c',
)
store_dependencies = [base, threads, urcu, xxhash, dependency('numa')]
store = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_dependencies),
  dependencies: store_dependencies,
)
