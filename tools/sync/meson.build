sync_option = get_option('sync')
sync_libraries = []
sync_is_built = true
foreach name : ['libmariadb', 'libpq', 'rdkafka', 'zlib', 'libzstd', 'uuid', 'jansson', 'libevent', 'libsystemd']
  sync_libraries += dependency(name, required: sync_option, include_type: 'system')
  sync_is_built = sync_is_built and sync_libraries[-1].found()
endforeach
if not sync_is_built
  subdir_done()
endif

sync_dependencies = [ini, metrics_endpoint, tool_headers, libmemlane, threads, xxhash, sync_libraries]
sync = declare_dependency(
  link_with: static_library('sync',
    files(
      'binlog/binlog.c',
      'binlog/bootstrap.c',
      'binlog/column.c',
      'binlog/compression.c',
      'binlog/database.c',
      'binlog/events.c',
      'binlog/mariadb.c',
      'binlog/mark.c',
      'binlog/mysql.c',
      'binlog/requirements.c',
      'binlog/rows.c',
      'binlog/statement.c',
      'binlog/stream.c',
      'binlog/transaction.c',
      'core/change.c',
      'core/directive.c',
      'core/findings.c',
      'core/position.c',
      'core/position_text.c',
      'core/rule.c',
      'core/settings.c',
      'daemon.c',
      'delivery/checkpoint.c',
      'delivery/dispatch.c',
      'delivery/losses.c',
      'delivery/monitor.c',
      'delivery/queues.c',
      'delivery/scan.c',
      'delivery/sender.c',
      'delivery/server_queue.c',
      'kafka/compaction.c',
      'kafka/consumer.c',
      'kafka/debezium.c',
      'kafka/json_members.c',
      'kafka/moved_keys.c',
      'kafka/record.c',
      'kafka/topic.c',
      'postgresql/bootstrap.c',
      'postgresql/catch_up.c',
      'postgresql/connection.c',
      'postgresql/pgoutput.c',
      'postgresql/replication.c',
      'postgresql/requirements.c',
      'postgresql/snapshot.c',
      'setup.c',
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
install_data('../packaging/monitoring/sync-alerts.yml', rename: 'alerts.yml',
  install_dir: get_option('datadir') / 'memlane-sync',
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
