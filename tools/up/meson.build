memlane_sources += files('up.c', )
