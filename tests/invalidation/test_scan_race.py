# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A scan whose rows are held up on the wire while the log overtakes them."""

import contextlib
import select
import socket
import socketserver
import threading

from .rig import UPDATES


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.database_port)) as database, \
                contextlib.suppress(OSError):
            is_scan = False
            while True:
                source = select.select([self.request, database], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                is_scan |= b" ORDER BY `id`" in data
                if is_scan and source is database:
                    self.server.has_rows.set()
                    self.server.may_pass.wait()
                (self.request if source is database else database).sendall(data)


@contextlib.contextmanager
def relay_to(database):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads, relay.database_port = True, database.port
        relay.has_rows, relay.may_pass = threading.Event(), threading.Event()
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield relay
        finally:
            relay.may_pass.set()
            relay.shutdown()


def test_update_that_became_a_delete_still_beats_the_scan(primary, region):
    primary.sql("ALTER TABLE app.users MODIFY name LONGTEXT",
                "CREATE TABLE app.plain (a INT) ENGINE = MyISAM")
    primary.add_users(4)
    with relay_to(primary) as relay:
        section = primary.section.replace(str(primary.port), str(relay.server_address[1]))
        region.configure(section + UPDATES + "bootstrap = yes\n")
        region.start()
        assert relay.has_rows.wait(20)
        primary.sql("UPDATE app.users SET name = REPEAT('x', 2000000), revision = 2 WHERE id = 1",
                    "UPDATE app.users SET name = 'new', revision = 0 WHERE id = 2",
                    "BEGIN", "UPDATE app.users SET name = 'new', revision = 2 WHERE id = 3",
                    "SAVEPOINT s", "INSERT INTO app.plain VALUES (1)", "ROLLBACK TO s", "COMMIT")
        region.wait_for_metric("changes_total", 3)
        relay.may_pass.set()
        region.wait_for_metric("bootstrap_scans_total", 1)
    held = region.held([f"user:{number}" for number in range(1, 5)])
    assert held == {b"user:4": b"name4"}
