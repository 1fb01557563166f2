server_sources = files(
  'client_session.c',
  'maintenance.c',
  'monitoring.c',
  'outage.c',
  'pause.c',
  'reload.c',
  'restart.c',
  'server.c',
  'server_stats.c',
  'suspended.c',
  'udp_socket.c',
  'worker.c',
)
server_dependencies = [front_end, protocol]
server = declare_dependency(
  link_with: static_library('server', server_sources, dependencies: server_dependencies),
  dependencies: server_dependencies,
)

control_program = executable('memlane-control', 'main.c', dependencies: server, install: true)
