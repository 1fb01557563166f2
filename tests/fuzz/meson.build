# `tools/check fuzz` links these with libFuzzer. Other builds only compile them, for the linter.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzz_dependencies = [commands, udp]
rig = static_library('rig', 'rig.c', dependencies: fuzz_dependencies)

fuzzers = []
foreach name : ['packet_fuzz', 'session_fuzz', 'store_fuzz']
  fuzzers += build_target(name, name + '.c',
    target_type: with_libfuzzer ? 'executable' : 'static_library',
    dependencies: fuzz_dependencies,
    link_with: rig,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)
