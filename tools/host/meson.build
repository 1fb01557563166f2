memlane_sources += files('advice.c', 'doctor.c', 'nics.c', 'plan.c')
memlane_dependencies += [control_settings, plan]
