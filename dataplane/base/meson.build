base_sources = files(
  'buffer.c',
  'error.c',
  'log.c',
  'option_changes.c',
  'option_values.c',
  'options.c',
  'parallel.c',
  'span.c',
)
base = declare_dependency(
  link_with: static_library('base', base_sources, include_directories: shared_includes),
  include_directories: shared_includes,
)

# Apart from base, so that only the programs that read a file link inih.
inih = dependency('inih')
config = declare_dependency(
  link_with: static_library('config', 'config.c', 'config_check.c', 'config_print.c',
    dependencies: [base, inih]),
  dependencies: base,
)

# Likewise for libsystemd.
fd_store_dependencies = [base, dependency('libsystemd')]
fd_store = declare_dependency(
  link_with: static_library('fd_store', 'fd_store.c', 'last_good.c',
    dependencies: fd_store_dependencies,
  ),
  dependencies: fd_store_dependencies,
)
