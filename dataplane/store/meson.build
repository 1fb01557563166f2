store = declare_dependency(dependencies: [base, threads, urcu, xxhash])
