udp_sources = files(
  'datagram.c',
  'express.c',
  'fragment.c',
  'gate.c',
  'lookup.c',
  'network.c',
  'packet.c',
  'partial.c',
  'path_mtu.c',
  'probe.c',
  'responder.c',
  'shedder.c',
  'throttle.c',
)
udp = declare_dependency(
  link_with: static_library('udp', udp_sources, dependencies: store),
  dependencies: proto,
)
