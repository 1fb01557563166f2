router_protocol_sources = files(
  'binary_commands.c',
  'handler.c',
  'leases.c',
  'meta_commands.c',
  'session.c',
  'text_commands.c',
)
router_protocol_dependencies = [front_end, proto, client_internals, xxhash]
router_protocol = declare_dependency(
  link_with: static_library('router_protocol', router_protocol_sources,
    dependencies: router_protocol_dependencies),
  dependencies: router_protocol_dependencies,
)
