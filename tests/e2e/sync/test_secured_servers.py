# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The daemon takes TLS and a password from the cluster file."""

from .rig import USERS


def test_deletes_reach_a_secured_server(primary, region, start_memlane, certificates):
    server = start_memlane(*certificates.all_flags)
    client = certificates.connect_and_log_in(server.address)
    assert client.set("user:1", "old") == client.set("other", "old") == b"STORED"
    region.cluster_path.write_text(
        f"{certificates.client_section}[pool p]\nservers = {server.endpoint}\n")
    region.follow(primary.section + USERS)
    primary.add_users(1)
    region.drain()
    assert list(client.get_many(["user:1", "other"])) == [b"other"]
