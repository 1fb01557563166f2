# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane top: as JSON, as text and on a terminal."""

import json
import re
import signal

import pytest
from harness import free_port, program, run, wait_until
from watched import PORT_NAME

pytestmark = pytest.mark.sanitized


def top(server, *flags):
    return run(program("memlane"), "top", "-s", server.endpoint, "--once", "-i", 0.3, *flags).stdout


def test_queues_and_cores_show_the_published_load(watched):
    server = watched.start()
    watched.attach()

    def is_right():
        view = json.loads(top(server, "--json"))
        queues, cores = view["queues"], view["cores"]
        assert [(row["port"], row["queue"], row["cpu"], row["node"]) for row in queues] == [
            (PORT_NAME, 0, 4, 1), (PORT_NAME, 1, 4, 1), (PORT_NAME, 2, 5, 1)]
        assert [(core["cpu"], core["queues"]) for core in cores] == [(4, 2), (5, 1)]
        return [queue[name] for name in ("packets_per_second", "busy_share", "mean_burst")
                for queue in queues] + [
            cores[0]["busy_share"], view["queue_imbalance"], view["core_imbalance"],
            queues[2]["nic_drops_per_second"], view["ports"][0]["missed_per_second"],
        ] == pytest.approx([1000, 2000, 6000, .1, .2, .6, 1, 2, 6, .3, 2, 4 / 3, 1000, 1000], .1)
    # A stand-in that was kept off the CPU at the wrong moment skews one view.
    wait_until(is_right, "the published figures")
    watched.detach()
    text = top(server)
    assert "no data plane" in text
    assert re.search(rf"^{PORT_NAME} +2 +5 +1 +0 +0.0% +0 +0 +NO$", text, re.MULTILINE), text
    assert max(map(len, text.splitlines())) <= 80


def test_a_stream_of_views_accounts_for_every_get_and_drop(server, spawn):
    client = server.connect()
    client.set("hot\x1b[2J", "x")
    stream = spawn(program("memlane"), "top", "-s", server.endpoint, "--json", "-i", 0.1)
    stream.wait_for_log("\n")
    client.get_many(["hot\x1b[2J"] * 3000 + ["absent"] * 1000)
    server.connect_udp().send("\n")
    wait_until(lambda: server.stats()["udp_dropped_not_request"] == 1)
    seen = stream.log.count("\n")
    stream.wait_for(lambda: stream.log.count("\n") > seen + 1, "another view")
    stream.stop()
    views = [json.loads(line) for line in stream.log.split("\n")[:-1]]

    def total(rate):
        return round(sum(rate(view) * view["interval_seconds"] for view in views))
    assert total(lambda view: view["cache"]["gets_per_second"]) == 4000
    assert total(lambda view: view["pools"][0]["gets_per_second"]
                 * (view["pools"][0]["hit_ratio"] or 0)) == 3000
    assert total(lambda view: view["drops_per_second"]["not_request"]) == 1
    text = top(server)
    assert r"hot\x1b[2J" in text and "\x1b" not in text


def test_it_shows_what_it_can_of_other_servers(start_memlane, start_memcached):
    for server in start_memlane("-X"), start_memcached():
        server.connect().set("key", "x")
        view = json.loads(top(server, "--json"))
        assert (view["cache"]["curr_items"], view["queues"], view["hot_keys"]) == (1, [], [])


def test_it_tells_of_a_setting_that_waits_for_a_restart(start_memlane, tmp_path):
    path = tmp_path / "memlane.conf"
    path.write_text("[memlane]\nthreads = 1\n")
    server = start_memlane("--config", path)
    assert "restart" not in top(server)
    path.write_text("[memlane]\nthreads = 2\n")
    server.send_signal(signal.SIGHUP)
    wait_until(lambda: server.stats()["restart_pending"] == 1)
    assert "Settings wait for a restart" in top(server)


def test_an_absent_server_is_one_line():
    result = run(program("memlane"), "top", "-s", f"127.0.0.1:{free_port()}", status=2)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1


def test_the_screen_scrolls_outlives_a_restart_and_quits(start_memlane, spawn, tmp_path):
    server = start_memlane()
    tmux = ["tmux", "-f", "/dev/null", "-S", tmp_path / "tmux"]
    # pytest loads readline, which sets these, and curses believes them over the terminal.
    terminal = spawn("env", "-u", "LINES", "-u", "COLUMNS", *tmux, "-D")
    terminal.wait_for((tmp_path / "tmux").exists, "its socket")
    run(*tmux, "new-session", "-d", "-x", 80, "-y", 6, "sh", "-c", '"$@"; echo "status $?"; cat',
        "sh", program("memlane"), "top", "-s", server.endpoint, "-i", 0.1)

    def shows(text):
        return text in run(*tmux, "capture-pane", "-p").stdout
    wait_until(lambda: shows("Drops a second"))
    assert not shows("wildcard")
    run(*tmux, "send-keys", "PageDown")
    wait_until(lambda: shows("wildcard"))
    server.stop()
    wait_until(lambda: shows("Trying again"))
    start_memlane(port=server.port)
    wait_until(lambda: shows("Drops a second"))
    run(*tmux, "send-keys", "q")
    wait_until(lambda: shows("status 0"))
