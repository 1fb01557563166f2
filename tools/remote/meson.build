memlane_sources += files('get.c', 'set.c', 'delete.c', 'stats.c', )
