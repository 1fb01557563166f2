udp_sources = files(
  'gate.c',
  'network.c',
  'packet.c',
  'throttle.c',
)
udp = declare_dependency(
  link_with: static_library('udp', udp_sources, dependencies: store),
  dependencies: proto,
)
