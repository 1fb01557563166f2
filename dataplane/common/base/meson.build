base_sources = files(
  'buffer.c',
  'byte_queue.c',
  'error.c',
  'log.c',
  'option_values.c',
  'options.c',
  'parallel.c',
  'span.c',
)
base_dependencies = [common_headers]
base = declare_dependency(
  link_with: static_library('base', base_sources, dependencies: base_dependencies),
  dependencies: base_dependencies,
)

# Apart from base, so that only the daemons link libsystemd.
fd_store_dependencies = [base, dependency('libsystemd')]
fd_store = declare_dependency(
  link_with: static_library('fd_store', 'fd_store.c', dependencies: fd_store_dependencies),
  dependencies: fd_store_dependencies,
)
