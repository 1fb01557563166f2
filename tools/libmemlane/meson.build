client_includes = include_directories('include')
libmd = dependency('libmd')
libresolv = compiler.find_library('resolv')
zlib = dependency('zlib')

client_objects = static_library('client',
  files(
    'abi.c',
    'keyset.c',
    'policy/batch.c',
    'policy/blocking_calls.c',
    'policy/client.c',
    'policy/counters.c',
    'policy/delivery.c',
    'policy/local_cache.c',
    'policy/mirror.c',
    'policy/operation.c',
    'policy/read.c',
    'policy/route.c',
    'policy/write.c',
    'policy/write_plan.c',
    'spool.c',
    'topology/assemble.c',
    'topology/cluster_file.c',
    'topology/history.c',
    'topology/history_file.c',
    'topology/history_format.c',
    'topology/key_hashes.c',
    'topology/placement.c',
    'topology/settings.c',
    'topology/topology.c',
    'transport/command_read.c',
    'transport/command_write.c',
    'transport/delete_queue.c',
    'transport/greeting.c',
    'transport/server.c',
    'transport/spool_replay.c',
    'transport/tcp_stream.c',
    'transport/transport.c',
    'transport/udp_gets.c',
    'transport/udp_request.c',
  ),
  c_args: '-fno-semantic-interposition',
  include_directories: client_includes,
  dependencies: [common_headers, tool_headers, libmd, zlib, xxhash],
)
# For the memlane command and the units, which also use what the library does not export.
client_internals = declare_dependency(
  link_with: client_objects,
  include_directories: client_includes,
  dependencies: [ini, net, tool_headers, libmd, libresolv, zlib],
)

# The common sources are compiled again with a section for each function, so that the linker can
# leave out what only programs need.
client_library = shared_library('memlane', base_sources, ini_sources, host_port_source,
  reply_parser_source, tls_sources,
  c_args: '-ffunction-sections',
  link_whole: client_objects,
  link_args: ['-Wl,--gc-sections',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  dependencies: [common_headers, libmd, libresolv, openssl, zlib],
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
