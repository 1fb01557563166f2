if not sync_is_built
  subdir_done()
endif

log_rig = declare_dependency(
  link_with: static_library('log_rig', 'log_rig.c', dependencies: [sync, test_headers]),
  dependencies: sync,
)
foreach name : ['binlog', 'position', 'statement']
  test('sync_' + name, executable(name + '_test', name + '_test.c', dependencies: [unit, log_rig]),
    workdir: meson.current_source_dir(), timeout: 60)
endforeach
