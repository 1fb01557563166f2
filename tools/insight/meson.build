memlane_sources += files('audit.c', 'hot.c', )
