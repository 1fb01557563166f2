tool_includes = include_directories('.')
memlane_sources = files('memlane/main.c')
memlane_dependencies = [base]

subdir('client')
subdir('remote')
subdir('up')
subdir('host')
subdir('insight')
subdir('bench')
subdir('fsck')

memlane_program = executable('memlane', memlane_sources,
  include_directories: tool_includes,
  dependencies: memlane_dependencies,
  install: true,
)

subdir('sync')
subdir('packaging')
