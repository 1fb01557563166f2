client_includes = include_directories('include')
libmd = dependency('libmd')
# inih keeps its settings in global variables. With a copy of its own, the library changes none of
# an application's.
private_inih = dependency('inih', static: true)

client_objects = static_library('client',
  files(
    'abi.c',
    'keyset.c',
    'policy/batch.c',
    'policy/calls.c',
    'policy/client.c',
    'policy/delivery.c',
    'policy/fetch.c',
    'policy/late.c',
    'policy/local.c',
    'policy/operation.c',
    'policy/read.c',
    'policy/route.c',
    'policy/warm.c',
    'policy/write.c',
    'topology/address.c',
    'topology/build.c',
    'topology/dialect.c',
    'topology/link.c',
    'topology/placement.c',
    'topology/ring.c',
    'topology/sections.c',
    'topology/settings.c',
    'transport/backlog.c',
    'transport/datagrams.c',
    'transport/flight.c',
    'transport/reply.c',
    'transport/request.c',
    'transport/server.c',
    'transport/stream.c',
    'transport/transport.c',
  ),
  c_args: '-fno-semantic-interposition',
  include_directories: client_includes,
  dependencies: [common_headers, tool_headers, libmd, xxhash],
)
# For the memlane command and the units, which also use what the library does not export.
client_internals = declare_dependency(
  link_with: client_objects,
  include_directories: client_includes,
  dependencies: [ini, net, tool_headers, libmd],
)

# base is compiled again, a section a function, so that what only programs need is left out.
client_library = shared_library('memlane', base_sources, ini_sources, host_port_source,
  c_args: '-ffunction-sections',
  link_whole: client_objects,
  link_args: ['-Wl,--gc-sections',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  dependencies: [common_headers, libmd, private_inih],
  version: meson.project_version(),
  # Left to follow the release, this would cut off every existing program at 1.0.
  soversion: '0',
  install: true,
)
libmemlane = declare_dependency(
  link_with: client_library,
  include_directories: include_directories('include'),
)

install_headers('include/memlane.h')
import('pkgconfig').generate(
  name: 'libmemlane',
  filebase: 'memlane',
  description: 'Client for memlane and memcached clusters, with gets over UDP',
  version: meson.project_version(),
  libraries: ['-L${libdir}', '-lmemlane'],
)

foreach name : ['event_loop', 'hello', 'look_aside']
  executable(name, 'examples' / name + '.c', dependencies: libmemlane)
endforeach
install_subdir('examples', install_dir: get_option('datadir') / 'doc/memlane')
