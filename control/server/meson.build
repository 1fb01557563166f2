server_sources = files(
  'acceptor.c',
  'budget.c',
  'connection.c',
  'listeners.c',
  'maintenance.c',
  'monitoring.c',
  'outage.c',
  'process.c',
  'reload.c',
  'restart.c',
  'send_queue.c',
  'server.c',
  'server_stats.c',
  'suspended.c',
  'udp_socket.c',
  'worker.c',
)
server_dependencies = [config, metrics_endpoint, protocol, dependency('libcap')]
server = declare_dependency(
  link_with: static_library('server', server_sources, dependencies: server_dependencies),
  dependencies: server_dependencies,
)

control_program = executable('memlane-control', 'main.c', dependencies: server, install: true)
