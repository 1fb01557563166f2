# What a data plane is asked to do, and whether this host can. It needs no DPDK.
plan = declare_dependency(
  link_with: static_library('plan', 'cpus.c', 'interface.c', dependencies: udp),
  dependencies: udp,
)
