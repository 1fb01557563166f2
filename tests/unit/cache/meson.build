cache_fixture = declare_dependency(
  link_with: static_library('cache_fixture', 'fixture.c', 'lcore.c',
    dependencies: [unit, cache, udp]),
  dependencies: [cache, udp, compiler.find_library('m')],
)
foreach name : [
  'adoption', 'bounded_work', 'change', 'crash', 'locking', 'memory', 'pinned_page', 'policy',
  'recovery', 'torture',
]
  test(name, executable(name + '_test', name + '_test.c', dependencies: [unit, cache_fixture]),
    timeout: 60)
endforeach
