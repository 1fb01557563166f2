remote = declare_dependency(
  link_with: static_library('remote', files('connection.c', 'remote.c'),
    include_directories: tool_includes,
    dependencies: base,
  ),
  include_directories: tool_includes,
  dependencies: base,
)

memlane_sources += files('command.c', 'delete.c', 'get.c', 'set.c', 'stats.c')
memlane_dependencies += remote
