# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Debian's kernel and a small initramfs for it. The package is unpacked, never installed."""

import shutil
import tempfile
from pathlib import Path

from harness import run

# Each comes after those that it needs.
BOOT_MODULES = """virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs
    fscache 9pnet 9pnet_virtio 9p irqbypass vfio vfio_virqfd vfio_iommu_type1 vfio-pci-core vfio-pci
    tun tap vhost_iotlb vhost vhost_net tls bonding""".split()

# The host's root becomes the guest's, read-only. Each line on the second serial port is a command,
# whose output comes back with its status.
INIT = r"""#!/busybox sh
/busybox mkdir /host /bin
/busybox --install -s /bin
for module in %s; do insmod /$module.ko; done
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 root /host
mount -t devtmpfs dev /host/dev
mkdir -p /host/dev/shm /host/dev/hugepages
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t tmpfs run /host/run
mount -t tmpfs shm /host/dev/shm
mount -t hugetlbfs pages /host/dev/hugepages
stty -F /host/dev/ttyS1 raw -echo 115200
exec chroot /host /bin/sh -c '
    exec </dev/ttyS1 >/dev/ttyS1 2>&1
    export PATH=/usr/sbin:/usr/bin
    modprobe() { test -d /sys/module/$(echo $1 | tr - _); }
    echo "<<0>>"
    while read -r line; do eval "$line" </dev/null; echo "<<$?>>"; done'
""" % " ".join(BOOT_MODULES)


def _unpack(cache):
    depends = run("apt-cache", "depends", "linux-image-amd64").stdout.split()
    with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
        run("apt-get", "download", depends[depends.index("Depends:") + 1], cwd=scratch,
            timeout_s=300)
        run("sh", "-c", "mkdir flat && dpkg-deb --fsys-tarfile *.deb | "
            'tar -x -C flat --transform "s|.*/||;s|^vmlinuz.*|vmlinuz|" --wildcards "$@"', "sh",
            "*/vmlinuz-*", *(f"*/{name}.ko" for name in BOOT_MODULES), cwd=scratch, timeout_s=300)
        Path(scratch, "flat").rename(cache)


def prepare(cache, directory):
    """Returns the paths of a kernel, which is kept in `cache`, and of its initramfs."""
    if not cache.exists():
        _unpack(cache)
    tree = shutil.copytree(cache, directory / "initramfs", ignore=lambda *_: ["vmlinuz"])
    shutil.copy(shutil.which("busybox"), tree)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc >../initrd", cwd=tree)
    return cache / "vmlinuz", directory / "initrd"
