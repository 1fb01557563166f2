rig = declare_dependency(
  link_with: static_library('rig', 'rig.c', dependencies: [protocol, udp, test_headers]),
  dependencies: [protocol, udp],
)
foreach name : ['packet_fuzz', 'session_fuzz', 'store_fuzz']
  fuzz_programs += {'server' / name: rig}
endforeach
