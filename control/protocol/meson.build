protocol_sources = files(
  'binary_commands.c',
  'events.c',
  'handler.c',
  'meta_commands.c',
  'session.c',
  'text_commands.c',
  'watch_command.c',
)
protocol_dependencies = [proto, stats]
protocol = declare_dependency(
  link_with: static_library('protocol', protocol_sources, dependencies: protocol_dependencies),
  dependencies: protocol_dependencies,
)
