# Apart from the server, for programs that take its flags and pass them on.
control_settings = declare_dependency(
  link_with: static_library('control_settings',
    files('extended.c', 'option_table.c', 'pool_config.c', 'settings.c'),
    include_directories: control_includes,
    dependencies: [config, store],
  ),
  include_directories: control_includes,
  dependencies: [config, store],
)
