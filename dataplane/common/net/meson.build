# libmemlane compiles these and host_port.c for itself.
tls_sources = files('credentials.c', 'password_file.c', 'tls.c', 'tls_context.c')
net_sources = files(
  'acl.c',
  'host_port.c',
  'network.c',
  'packet.c',
  'path_mtu.c',
  'remote.c',
) + tls_sources
host_port_source = files('host_port.c')
net_dependencies = [proto, openssl]
net = declare_dependency(
  link_with: static_library('net', net_sources, dependencies: net_dependencies),
  dependencies: net_dependencies,
)

# Apart from net, so that only the programs that serve metrics link libevent.
metrics_endpoint_dependencies = [net, dependency('libevent')]
metrics_endpoint = declare_dependency(
  link_with: static_library('metrics_endpoint', 'metrics_endpoint.c', dependencies: metrics_endpoint_dependencies),
  dependencies: metrics_endpoint_dependencies,
)
