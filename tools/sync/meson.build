sync_option = get_option('sync')
sync_libraries = []
sync_is_built = true
foreach name : ['libmariadb', 'rdkafka', 'zlib', 'jansson', 'libevent', 'libsystemd']
  sync_libraries += dependency(name, required: sync_option, include_type: 'system')
  sync_is_built = sync_is_built and sync_libraries[-1].found()
endforeach
if not sync_is_built
  subdir_done()
endif

sync_dependencies = [ini, metrics_endpoint, tool_headers, libmemlane, threads, sync_libraries]
sync = declare_dependency(
  link_with: static_library('sync',
    files(
      'core/change.c',
      'core/position.c',
      'core/rule.c',
      'core/settings.c',
      'delivery/checkpoint.c',
      'delivery/monitor.c',
      'delivery/queues.c',
      'delivery/sender.c',
      'kafka.c',
      'mariadb/binlog.c',
      'mariadb/bootstrap.c',
      'mariadb/column.c',
      'mariadb/database.c',
      'mariadb/events.c',
      'mariadb/requirements.c',
      'mariadb/rows.c',
      'mariadb/statement.c',
    ),
    dependencies: sync_dependencies,
  ),
  dependencies: sync_dependencies,
)

executable('memlane-sync', 'main.c',
  dependencies: sync,
  install: true,
  install_rpath: get_option('prefix') == '/usr' ? '' : '$ORIGIN/..' / get_option('libdir'),
  install_tag: 'sync',
)

configure_file(
  input: 'memlane-sync.service.in',
  output: 'memlane-sync.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
  install_tag: 'sync',
)
install_data('sync.conf', install_dir: get_option('datadir') / 'doc/memlane-sync', install_tag: 'sync')

sync_scdoc = find_program('scdoc', required: sync_option)
if sync_scdoc.found()
  custom_target(
    input: 'memlane-sync.8.scd',
    output: 'memlane-sync.8',
    command: sync_scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man8',
    install_tag: 'sync',
  )
endif
