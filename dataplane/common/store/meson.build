store_sources = files(
  'access.c',
  'file.c',
  'geometry.c',
  'grace.c',
  'item.c',
  'lane.c',
  'lookup.c',
  'reader.c',
  'store.c',
  'verify.c',
)
store_dependencies = [base, threads, urcu, xxhash]
store = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_dependencies),
  dependencies: store_dependencies,
)
