memlane_sources += files('bench.c', )
