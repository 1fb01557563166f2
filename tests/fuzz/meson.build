# `tools/check fuzz` links these with libFuzzer. Other builds only compile them, for the linter.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')

# Each folder adds its programs here, by path and with their dependencies.
fuzz_programs = {}
subdir('server')
subdir('libmemlane')
subdir('router')
subdir('sync')

fuzzers = []
foreach path, dependencies : fuzz_programs
  fuzzers += build_target(path.split('/')[1], path + '.c',
    target_type: with_libfuzzer ? 'executable' : 'static_library',
    dependencies: [dependencies, test_headers],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)
