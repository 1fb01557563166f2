memlane_sources += files(
  'audit.c', 'group.c', 'hot.c', 'insight.c', 'top.c', 'top_text.c', 'top_view.c',
)
memlane_dependencies += [dependency('jansson'), dependency('ncurses', include_type: 'system')]
