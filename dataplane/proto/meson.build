proto_sources = files(
  'answer.c',
  'binary.c',
  'command.c',
  'meta.c',
  'meta_reply.c',
  'reply.c',
  'request.c',
)
proto = declare_dependency(
  link_with: static_library('proto', proto_sources, dependencies: store),
  dependencies: store,
)
