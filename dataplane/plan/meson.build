# What a data plane is asked to do, and whether this host can. It needs no DPDK.
plan_dependencies = [config, udp, dependency('hwloc')]
plan = declare_dependency(
  link_with: static_library('plan',
    'cpus.c', 'host.c', 'interface.c', 'ip.c', 'layout.c', 'map.c', 'readiness.c',
    dependencies: plan_dependencies,
  ),
  dependencies: plan_dependencies,
)
