# clang has no system include path for BPF, and the kernel's headers need the host's asm/.
multiarch = run_command(compiler.cmd_array(), '-print-multiarch', check: true).stdout().strip()
steer_bytes = []
foreach name, flags : {'steer': [], 'steer_multi_buffer': ['-DMULTI_BUFFER']}
  steer_image = custom_target(
    input: 'steer.bpf.c',
    output: name + '.bpf.o',
    depend_files: 'steering.h',
    command: [
      find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Werror', flags,
      '-idirafter', '/usr/include' / multiarch, '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  steer_bytes += custom_target(
    input: steer_image,
    output: name + '_image.h',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
    capture: true,
  )
endforeach

port_dependencies = [topology, dpdk, dependency('libbpf')]
ports = declare_dependency(
  link_with: static_library('ports', 'eal.c', 'flows.c', 'nic.c', 'port.c', 'xdp.c', steer_bytes,
    dependencies: port_dependencies,
  ),
  dependencies: port_dependencies,
)
