view_sources = files('../audit_hot.c', '../stats.c', '../top.c')
