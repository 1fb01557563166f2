cache = declare_dependency(dependencies: store, include_directories: control_includes)
