memlane_sources += files('fsck.c', )
