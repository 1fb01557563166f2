server_sources = files(
  'acceptor.c',
  'address_watch.c',
  'backlog.c',
  'budget.c',
  'connection.c',
  'facts.c',
  'handoffs.c',
  'handover.c',
  'health.c',
  'listeners.c',
  'maintenance.c',
  'monitor.c',
  'outage.c',
  'outbox.c',
  'process.c',
  'reload.c',
  'responder.c',
  'server.c',
  'thread.c',
  'unsent.c',
  'worker.c',
)
server_dependencies = [config, metrics_endpoint, protocol, dependency('libcap')]
server = declare_dependency(
  link_with: static_library('server', server_sources, dependencies: server_dependencies),
  dependencies: server_dependencies,
)

control_program = executable('memlane-control', 'main.c', dependencies: server, install: true)
