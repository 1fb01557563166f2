# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The time and the peer in the daemons' logs."""

import datetime
import os
import re
import time

import pytest
from harness import free_port, program, run

pytestmark = pytest.mark.sanitized


def test_each_line_begins_with_the_time_in_utc(start_memlane, start_router):
    began_s = time.time()
    options = {"env": {**os.environ, "TZ": "EST5"}}
    server = start_memlane("-v", **options)
    for daemon in server, start_router("-v", "--servers", server.endpoint, **options):
        daemon.stop()
        stamps = re.findall(r"(?m)^(\S+\.\d{3}Z) memlane-\w+: ", daemon.log)
        assert len(stamps) == daemon.log.count("\n") >= 2
        for stamp in stamps:
            assert began_s - 1 < datetime.datetime.fromisoformat(stamp).timestamp() <= time.time()


@pytest.mark.parametrize("stream, has_time", [("/dev/stderr", False), ("/dev/null", True)])
def test_the_journal_gets_no_second_time(start_memlane, stream, has_time):
    script = f'export JOURNAL_STREAM=$(stat -Lc %d:%i {stream}); exec "$@"'
    server = start_memlane("-v", wrapper=("sh", "-c", script, "sh"))
    server.wait_for_log("serving")
    assert server.log.startswith("memlane-control: ") != has_time


def test_a_command_s_error_has_no_time():
    result = run(program("memlane"), "stats", "-s", f"127.0.0.1:{free_port()}", status=2)
    assert result.stderr.startswith("memlane: error: ")


def test_lines_about_a_client_name_it(start_memlane):
    server = start_memlane("-vv")
    client = server.connect()
    peer = re.escape("%s:%d" % client.socket.getsockname())
    client.close()
    for pattern in f"{peer} opened", f"{peer} closed":
        server.wait_for_log(pattern)
