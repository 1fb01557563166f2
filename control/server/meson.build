control_settings_dependencies = [config, fd_store, udp, dependency('libevent_core')]
# Apart from the server, for programs that take its flags and pass them on.
control_settings = declare_dependency(
  link_with: static_library('control_settings',
    files('extended.c', 'option_table.c', 'pool_config.c', 'settings.c'),
    include_directories: control_includes,
    dependencies: control_settings_dependencies,
  ),
  include_directories: control_includes,
  dependencies: control_settings_dependencies,
)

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
  'scrapers.c',
  'server.c',
  'thread.c',
  'unsent.c',
  'worker.c',
)
server_dependencies = [
  commands, control_settings, reports, udp, dependency('libcap'),
  dependency('libevent_extra'),
]
server = declare_dependency(
  link_with: static_library('server', server_sources, dependencies: server_dependencies),
  dependencies: server_dependencies,
)

control_program = executable('memlane-control', 'main.c', dependencies: server, install: true)
