# Apart from the server's settings, for the programs that read files of their own.
ini_sources = files('config.c', 'config_check.c')
ini = declare_dependency(
  link_with: static_library('ini', ini_sources, dependencies: base),
  dependencies: base,
)

config_dependencies = [fd_store, ini, net]
config = declare_dependency(
  link_with: static_library('config', 'control_settings.c', 'last_good.c', 'pool_config.c',
    'protection.c', 'security_settings.c', 'serving_settings.c',
    dependencies: config_dependencies,
  ),
  dependencies: config_dependencies,
)
