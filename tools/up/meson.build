memlane_sources += files('kept.c', 'plane.c', 'sandbox.c', 'settings.c', 'supervisor.c', 'up.c')
memlane_dependencies += [control_settings, plan]
