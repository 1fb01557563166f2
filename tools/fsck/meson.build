memlane_sources += files('fsck.c')
memlane_dependencies += store
