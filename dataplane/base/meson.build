base_sources = files(
  'buffer.c',
  'error.c',
  'log.c',
  'options.c',
  'span.c',
)
base = declare_dependency(
  link_with: static_library('base', base_sources, include_directories: shared_includes),
  include_directories: shared_includes,
)
