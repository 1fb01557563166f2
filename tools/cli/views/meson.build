view_sources = files('../audit_hot.c', '../stats.c', '../targets.c', '../top.c')
