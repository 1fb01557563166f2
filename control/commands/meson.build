commands_sources = files(
  'binary_commands.c',
  'counted.c',
  'meta_commands.c',
  'multiget.c',
  'report_stream.c',
  'session.c',
  'text.c',
  'text_admin.c',
  'text_items.c',
)
commands = declare_dependency(
  link_with: static_library('commands', commands_sources, dependencies: [reports, proto]),
  dependencies: [reports, proto],
)
