udp_sources = files(
  'admit.c',
  'answer.c',
  'long_reply.c',
  'probe.c',
  'responder.c',
  'scan.c',
  'seal.c',
  'shedder.c',
)
udp_dependencies = [net]
udp = declare_dependency(
  link_with: static_library('udp', udp_sources, dependencies: udp_dependencies),
  dependencies: udp_dependencies,
)
