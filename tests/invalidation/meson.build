if not sync_is_built
  subdir_done()
endif

# It runs the installed programs, so `meson install` comes first.
test('invalidation', find_program('/usr/bin/python3'),
  args: ['-m', 'pytest', '-c', meson.project_source_root() / 'tests/pytest.ini', '--quiet',
    meson.current_source_dir()],
  env: {
    'MEMLANE_BIN': get_option('prefix') / get_option('bindir'),
    'MEMLANE_BUILD': meson.project_build_root(),
  },
  suite: 'invalidation',
  is_parallel: false,
  timeout: 600,
)
