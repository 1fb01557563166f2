fuzz_programs += {
  'router/router_fuzz': declare_dependency(sources: files('batches.c'),
    dependencies: router_protocol),
}
