proto_sources = files(
  'answer.c',
  'binary.c',
  'command.c',
  'meta.c',
  'meta_reply.c',
  'partial.c',
  'reply.c',
  'request.c',
)
proto_dependencies = [store]
proto = declare_dependency(
  link_with: static_library('proto', proto_sources, dependencies: proto_dependencies),
  dependencies: proto_dependencies,
)
