protocol_sources = files(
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
protocol_dependencies = [proto, stats]
protocol = declare_dependency(
  link_with: static_library('protocol', protocol_sources, dependencies: protocol_dependencies),
  dependencies: protocol_dependencies,
)
