router_sources = files(
  'monitoring.c',
  'options.c',
  'reload.c',
  'routing.c',
  'spool_directory.c',
  'stats.c',
  'totals.c',
  'worker.c',
)
router_dependencies = [client_internals, front_end]
router = declare_dependency(
  link_with: static_library('router', router_sources, dependencies: router_dependencies),
  dependencies: router_dependencies,
)

subdir('protocol')
router_program = executable('memlane-router', 'main.c',
  dependencies: [router, router_protocol],
  install: true,
)
