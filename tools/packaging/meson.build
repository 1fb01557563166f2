# What a host needs besides the programs. build-deb packs the result of `meson install`.

units = ['memlane-control.service', 'memlane-router.service']
pages = {
  'memlane.1': memlane_program,
  'memlane-control.8': control_program,
  'memlane.conf.5': control_program,
  'memlane-router.8': router_program,
}
if is_variable('dataplane_program')
  units += 'memlane-dataplane.service'
  pages += {'memlane-dataplane.8': dataplane_program}
endif

foreach unit : units
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system',
    install_tag: unit.startswith('memlane-router') ? 'router' : 'runtime',
  )
endforeach

install_data('sysusers.conf', rename: 'memlane.conf', install_dir: 'lib/sysusers.d')
install_data('memlane.conf', 'monitoring/alerts.yml', 'monitoring/dashboard.json',
  install_dir: get_option('datadir') / 'memlane',
)
install_data('cluster.conf', 'memlane-router.default', 'monitoring/router-alerts.yml',
  rename: ['cluster.conf', 'default', 'alerts.yml'],
  install_dir: get_option('datadir') / 'memlane-router',
  install_tag: 'router',
)
docs = meson.project_source_root() / 'docs'
install_data(docs / 'cluster.md', docs / 'placement.md', docs / 'router.md',
  docs / 'router-reference.md', docs / 'security.md',
  install_dir: get_option('datadir') / 'doc/memlane-router',
  install_tag: 'router',
)
install_subdir(docs,
  strip_directory: true,
  install_dir: get_option('datadir') / 'doc/memlane',
)

install_data(meson.project_source_root() / 'CHANGELOG.md',
  install_dir: get_option('datadir') / 'doc/memlane',
)

scdoc = find_program('scdoc', required: false)
if scdoc.found() and meson.can_run_host_binaries()
  foreach page, program : pages
    custom_target(
      input: 'man' / page + '.scd',
      output: page,
      command: [find_program('make-man'), scdoc, '@INPUT@', program],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
      install_tag: page.startswith('memlane-router') ? 'router' : 'man',
    )
  endforeach
endif
