proxy_routes = import('fs').read('proxy_routes.lua')
proxy_routes = proxy_routes.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'proxy_routes.h',
  configuration: {'PROXY_ROUTES_LUA': '"' + proxy_routes + '"'})

# `memlane doctor` links no DPDK, but checks a host for the one that the data plane is built with.
dpdk_version = dpdk.found() ? dpdk.version() : '0.0'
dpdk_year = dpdk_version.split('.')[0].to_int()
dpdk_month = dpdk_version.split('.')[1].to_int()
dpdk_build = configuration_data({'DPDK_RELEASE': 100 * dpdk_year + dpdk_month})
dpdk_build.set_quoted('DPDK_VERSION', dpdk_version)
# Each November's release begins the ABI that has the next year's number.
dpdk_build.set_quoted('DPDK_ABI', (dpdk_year + dpdk_month / 11).to_string())
dpdk_build.set('DPDK_PMD_PATH',
  dpdk.found() ? compiler.get_define('RTE_EAL_PMD_PATH', dependencies: dpdk) : '""')
dpdk_build.set10('DPDK_HAS_LIBARCHIVE',
  dpdk.found() and compiler.get_define('RTE_HAS_LIBARCHIVE', dependencies: dpdk) != '')
configure_file(output: 'dpdk_build.h', configuration: dpdk_build)

subdir('views')

memlane_program = executable('memlane',
  'copy/check.c',
  'copy/items.c',
  'copy/job.c',
  'copy/key_list.c',
  'copy/listing.c',
  'copy/main.c',
  'copy/progress.c',
  'copy/side.c',
  'copy/transfer.c',
  'doctor.c',
  'doctor_addresses.c',
  'doctor_dpdk.c',
  'doctor_firmware.c',
  'doctor_interface.c',
  'doctor_memory.c',
  'doctor_pci.c',
  'doctor_report.c',
  'fsck.c',
  'get_set_delete.c',
  'locate.c',
  'main.c',
  'nics.c',
  'nics_addresses.c',
  'nics_ethtool.c',
  'nics_pmd.c',
  'nics_stack.c',
  'plan.c',
  'plan_balance.c',
  'plan_map.c',
  'plan_measure.c',
  'plan_memcached.c',
  'plan_memcached_file.c',
  'plan_ports.c',
  'routes.c',
  'sandbox.c',
  'selftest/checks.c',
  'selftest/findings.c',
  'selftest/items.c',
  'selftest/main.c',
  'selftest/probes.c',
  'selftest/queues.c',
  'selftest/report.c',
  'selftest/server.c',
  'supervisor.c',
  'up.c',
  'watch.c',
  view_sources,
  dependencies: [
    bench, client_internals, topology, xxhash, dependency('jansson'),
    dependency('ncurses', include_type: 'system'),
  ],
  install: true,
)
