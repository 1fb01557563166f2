# It runs the installed programs, so `meson install` comes first.
test('guest', find_program('/usr/bin/python3'),
  args: ['-m', 'pytest', '-c', meson.project_source_root() / 'tests/pytest.ini', '--quiet',
    meson.current_source_dir()],
  env: {
    'MEMLANE_BIN': get_option('prefix') / get_option('bindir'),
    'MEMLANE_BUILD': meson.project_build_root(),
  },
  suite: 'guest',
  is_parallel: false,
  timeout: 600,
)
