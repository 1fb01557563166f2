proxy_routes = import('fs').read('proxy_routes.lua')
proxy_routes = proxy_routes.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'proxy_routes.h',
  configuration: {'PROXY_ROUTES_LUA': '"' + proxy_routes + '"'})

memlane_program = executable('memlane',
  'audit_hot.c',
  'doctor.c',
  'fsck.c',
  'get_set_delete.c',
  'locate.c',
  'main.c',
  'nics.c',
  'plan.c',
  'routes.c',
  'sandbox.c',
  'stats.c',
  'supervisor.c',
  'top.c',
  'up.c',
  dependencies: [
    bench, client_internals, topology, dependency('jansson'),
    dependency('ncurses', include_type: 'system'),
  ],
  install: true,
)
