project('memlane', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'debug=true', 'optimization=2'],
)

compiler = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DMEMLANE_VERSION="@0@"'.format(meson.project_version()),
  # The store gives one piece of memory several types in turn.
  '-fno-strict-aliasing',
  compiler.get_supported_arguments(
    '-Wformat=2', '-Wimplicit-fallthrough', '-Wmissing-prototypes', '-Wshadow',
    '-Wstrict-prototypes', '-Wundef', '-Wvla', '-Wwrite-strings',
    # DPDK's baseline on x86.
    '-msse4.2',
  ),
  language: 'c',
)

if get_option('debug_asserts')
  add_project_arguments('-DDEBUG_ASSERTS', language: 'c')
endif

threads = dependency('threads')
openssl = dependency('openssl', version: '>= 3.0')
urcu = dependency('liburcu-qsbr')
xxhash = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)
dpdk = dependency('libdpdk', required: get_option('dpdk'), include_type: 'system')

subdir('dataplane')
subdir('control')
subdir('tools')
subdir('tests')
