memlane_sources += files('audit.c', 'hot.c', 'insight.c')
memlane_dependencies += dependency('jansson')
