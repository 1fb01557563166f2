# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What systemd does for a unit with Type=notify and a file descriptor store."""

import fcntl
import os
import socket
import threading

# Above any number that a descriptor is passed on as.
FIRST_HELD_DESCRIPTOR = 300


class Supervisor:
    def __init__(self, path):
        self._kept = []
        self.is_ready = False
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        os.chmod(path, 0o777)
        self._thread = threading.Thread(target=self._take_reports)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()
        self.forget()

    def _take_reports(self):
        while (report := socket.recv_fds(self._socket, 1024, 253))[0]:
            fields = dict(line.split("=") for line in report[0].decode().splitlines())
            if "FDSTOREREMOVE" in fields:
                self.forget(fields["FDNAME"])
            for descriptor in report[1]:
                if "FDSTORE" in fields:
                    self._kept.append((fields["FDNAME"], fcntl.fcntl(
                        descriptor, fcntl.F_DUPFD_CLOEXEC, FIRST_HELD_DESCRIPTOR)))
                os.close(descriptor)
            if "READY" in fields:
                self.is_ready = True

    def forget(self, name=None):
        """Closes the descriptors of that name, or all of them as `systemctl stop` does."""
        for entry in [entry for entry in self._kept if name in (None, entry[0])]:
            self._kept.remove(entry)
            os.close(entry[1])

    def wrapper(self):
        """The words in front of a command, and the options for Popen, that pass the store on."""
        self.is_ready = False
        moves = " ".join(f"{3 + position}<&{descriptor}-"
                         for position, (_, descriptor) in enumerate(self._kept))
        names = ":".join(name for name, _ in self._kept)
        script = f'LISTEN_PID=$$ LISTEN_FDS={len(self._kept)} LISTEN_FDNAMES={names} exec "$@" '
        return (["bash", "-c", script + moves, "bash"],
                {"pass_fds": [descriptor for _, descriptor in self._kept]})
