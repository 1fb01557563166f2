ini_sources = files('config.c', 'config_check.c', 'config_print.c')
ini_dependencies = [base, dependency('inih')]
ini = declare_dependency(
  link_with: static_library('ini', ini_sources, dependencies: ini_dependencies),
  dependencies: ini_dependencies,
)

config_sources = files(
  'control_options.c',
  'control_settings.c',
  'extended.c',
  'last_good.c',
  'pool_config.c',
)
config_dependencies = [fd_store, ini, net]
config = declare_dependency(
  link_with: static_library('config', config_sources, dependencies: config_dependencies),
  dependencies: config_dependencies,
)
