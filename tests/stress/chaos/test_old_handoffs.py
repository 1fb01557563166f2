# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Requests that lcores handed off while there was no control plane."""

from harness import UdpClient, built_program, run


def test_a_restart_does_not_run_them(start_memlane, store_path):
    flags = ("--store", store_path, "--udp-writes")
    server = start_memlane(*flags, udp=True)
    server.connect().set("count", "1")
    server.kill()
    with UdpClient(("127.0.0.2", server.port)) as udp:
        def hand_off(line):
            run(built_program("tests/harness/hand_off"), store_path, udp.socket.getsockname()[1],
                server.port, line)
        hand_off("incr count 1 noreply")
        hand_off("lease-get absent")
        server = start_memlane(*flags, udp=True, port=server.port)
        hand_off("get count")
        assert udp.receive(7)[0] == b"VALUE count 0 1\r\n1\r\nEND\r\n"
    assert server.stats()["lease_grants"] == 0
