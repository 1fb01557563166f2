# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The daemon takes TLS and a password from the cluster file."""

from harness.certificates import Certificates, log_in

from .rig import USERS


def test_deletes_reach_a_server_with_tls_and_passwords(primary, region, start_memlane, tmp_path):
    certificates = Certificates(tmp_path)
    server = start_memlane(*certificates.mutual_flags, "-Y", certificates.passwords)
    client = certificates.connect(server.address, "client")
    assert log_in(client) == client.set("user:1", "old") == client.set("other", "old") == b"STORED"
    region.cluster_path.write_text(
        f"{certificates.client_section}[pool p]\nservers = {server.endpoint}\n")
    region.follow(primary.section + USERS)
    primary.add_users(1)
    region.drain()
    assert list(client.get_many(["user:1", "other"])) == [b"other"]
