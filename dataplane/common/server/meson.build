front_end_sources = files(
  'acceptor.c',
  'admission.c',
  'budget.c',
  'connection.c',
  'event_loop.c',
  'front_stats.c',
  'listeners.c',
  'login.c',
  'process.c',
  'security.c',
  'send_queue.c',
  'stat_writer.c',
  'work_lock.c',
)
front_end_dependencies = [config, metrics_endpoint, threads, dependency('libcap')]
front_end = declare_dependency(
  link_with: static_library('front_end', front_end_sources, dependencies: front_end_dependencies),
  dependencies: front_end_dependencies,
)
