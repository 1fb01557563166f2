proto_sources = files(
  'answer.c',
  'binary.c',
  'meta.c',
  'meta_reply.c',
  'partial.c',
  'reply.c',
  'reply_parser.c',
  'request.c',
)
# libmemlane compiles this one for itself.
reply_parser_source = files('reply_parser.c')
proto_dependencies = [store]
proto = declare_dependency(
  link_with: static_library('proto', proto_sources, dependencies: proto_dependencies),
  dependencies: proto_dependencies,
)
