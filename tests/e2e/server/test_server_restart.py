# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Restarts under a supervisor that keeps descriptors: what stays warm, and what must not."""

import random
import select
import signal
import socket
import struct
import threading
import time
from pathlib import Path

import pytest
from harness import Client, wait_until
from pymemcache.client.hash import HashClient

pytestmark = pytest.mark.sanitized

LARGE = random.Random(1).randbytes(1000000)
REPLAYS = "mn replays-deletes"


def test_no_value_outlives_a_delete_that_a_crash_has_lost(service, start_memcached):
    keys = [f"key{number}" for number in range(300)]

    def served_after_crash(server, start_again):
        client = HashClient([server.address], ignore_exc=True, default_noreply=False, timeout=0.2)
        assert client.set_many(dict.fromkeys(keys, "old")) == []
        server.kill()
        for key in keys:
            client.delete(key)
        client.close()
        return start_again().connect().get_many(keys)

    peer = start_memcached()
    assert served_after_crash(peer, lambda: start_memcached(port=peer.port)) == {}
    assert served_after_crash(service.start(), service.start) == {}
    assert "may have lost some; starting cold" in service.process.log


@pytest.mark.parametrize("write, kept", [
    ("get key", True), ("stats", True), ("delete absent", False), ("incr absent 1", False),
    ("md absent", False), ("mg absent T30", False)])
def test_a_crash_keeps_a_cache_that_only_replaying_clients_write(service, write, kept):
    server = service.start()
    replaying = server.connect()
    assert replaying.command(REPLAYS) == b"MN"
    replaying.set("key", "value")
    server.connect().command(write)
    assert (service.restart(signal.SIGKILL).connect().get("key") == b"value") == kept


@pytest.mark.parametrize("cold_after", ["0", "1h"])
def test_an_operators_own_limit_keeps_the_cache_through_a_crash(service, cold_after):
    service.start(cold_after=cold_after).connect().set("key", "value")
    assert service.restart(signal.SIGKILL).connect().get("key") == b"value"


def test_a_stop_that_closes_the_sockets_is_an_outage(service):
    service.start().connect().set("key", "value")
    service.process.stop()
    service.supervisor.forget()
    assert service.start().connect().get("key") is None


def test_a_handover_counts_only_once(service):
    service.start().connect().set("key", "value")
    assert service.restart().connect().get("key") == b"value"
    assert service.restart(signal.SIGKILL).connect().get("key") is None


def test_a_handover_counts_only_for_its_own_store(service, store_path):
    service.start().connect().set("key", "old")
    service.restart(store=f"{store_path}-other").connect().delete("key")
    assert service.restart(store=store_path).connect().get("key") is None


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_clients_queue_while_there_is_no_process(service, ending):
    server = service.start(udp_port=service.port)
    server.stop(ending)
    tcp, udp = server.connect(), server.connect_udp()
    tcp.send("set key 0 0 1\r\nx\r\n")
    request_id = udp.send("mn\r\n")
    service.start()
    assert tcp.read_line() == b"STORED" and udp.receive(request_id) == [b"MN\r\n"]


def test_restarts_under_load_lose_no_write_and_reset_no_connection(service):
    server = service.start(memory_limit=64)
    done, rounds, failures = threading.Event(), [0] * 4, []

    def converse(number, client):
        generator = random.Random(number)
        try:
            assert client.set(f"count{number}", 0) == b"STORED"
            while not done.is_set():
                data = LARGE[:generator.choice([10, 30000, 70000, 1000000])]
                client.send(f"incr count{number} 1 noreply\r\n" * 50)
                assert client.set(number, data) == b"STORED"
                assert client.get(number) == data
                rounds[number] += 1
            assert int(client.get(f"count{number}")) == 50 * rounds[number]
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=converse, args=(number, server.connect()))
               for number in range(len(rounds))]
    for thread in threads:
        thread.start()
    try:
        for threads_now in 1, 4, 2, 3, 4:
            before = list(rounds)
            wait_until(lambda: failures or all(map(int.__gt__, rounds, before)), "traffic")
            service.restart(threads=threads_now)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert failures == []


def test_a_connection_goes_on_from_any_point(service):
    server = service.start(memory_limit=64)
    server.connect().set("large", LARGE)
    value = b"VALUE large 0 1000000\r\n" + LARGE + b"\r\n"
    noop = struct.pack("!BB22x", 0x80, 0x0a)
    # What is sent before the restart, what is sent after it, and all the replies.
    conversations = [
        (b"get la", b"rge\r\n", value + b"END\r\n"),
        (b"set half 0 0 1000000\r\n" + LARGE[:500000], LARGE[500000:] + b"\r\n", b"STORED\r\n"),
        (b"set huge 0 0 2000000\r\n" + LARGE, LARGE + b"\r\nmn\r\n",
         b"SERVER_ERROR object too large for cache\r\nMN\r\n"),
        (b"get" + b" large" * 20 + b"\r\nmn\r\n", b"mn\r\n", value * 20 + b"END\r\nMN\r\nMN\r\n"),
        (b"gat 1000" + b" large" * 20 + b"\r\n", b"", value * 20 + b"END\r\n"),
        (b"get large\r\n" * 20 + b"quit\r\n", b"", (value + b"END\r\n") * 20),
        (noop + noop[:10], noop[10:], struct.pack("!BB22x", 0x81, 0x0a) * 2),
    ]
    clients = [server.connect() for _ in conversations]
    for client, (before, _, _) in zip(clients, conversations):
        client.send(before)
    sent_bytes = sum(len(before) for before, _, _ in conversations)
    wait_until(lambda: server.stats()["bytes_read"] > sent_bytes + len(LARGE), "the requests")
    service.restart()
    server = service.restart()
    for client, (_, after, replies) in zip(clients, conversations):
        client.send(after)
        assert client.read(len(replies)) == replies
    assert server.connect().get("half") == LARGE
    assert 900 < int(server.connect().command("mg large t").removeprefix(b"HD t")) <= 1001


def test_a_short_request_is_noticed_after_a_large_value_that_a_restart_has_cut(service):
    server = service.start(memory_limit=64)
    clients = [server.connect() for _ in range(20)]
    for client in clients:
        client.send("mn\r\nset half 0 0 1000000\r\n")
        assert client.read_line() == b"MN"
    service.restart()
    for client in clients:
        client.send(LARGE[:-10])
    for client in clients:
        assert client.command(LARGE[-10:]) == b"STORED"
        assert client.command("mn") == b"MN"


def test_hundreds_of_connections_keep_their_own_state(service):
    server = service.start()
    clients = [server.connect() for _ in range(600)]
    for number, client in enumerate(clients):
        client.send(f"mn\r\nmg absent O{number}")
        assert client.read_line() == b"MN"
    assert service.restart().stats()["curr_connections"] == 601
    for number, client in enumerate(clients):
        assert client.command("") == b"EN O%d" % number


def test_a_dump_that_a_restart_cuts_short_does_not_look_whole(service):
    server = service.start(memory_limit=128)
    client = server.connect()
    client.set_many((f"{number:0200}", "x") for number in range(100000))
    client.send("lru_crawler metadump all\r\nmn\r\n")
    client.read_raw_line()
    service.restart()
    while (line := client.read_raw_line()).startswith(b"key="):
        continue
    assert line == b"SERVER_ERROR the server is restarting\r\n" and client.read_line() == b"MN"


@pytest.mark.parametrize("connects_first", [True, False], ids=["handed over", "queued"])
@pytest.mark.parametrize("size", [3, 150000, 1000000])
def test_a_client_that_gives_up_during_a_restart_may_have_lost_deletes(service, connects_first,
                                                                       size):
    server = service.start()
    writer = server.connect()
    writer.set("key", "old")
    server.stop()
    with writer if connects_first else server.connect() as impatient:
        impatient.socket.setblocking(False)
        impatient.socket.send(b"set late 0 0 %d\r\n%b\r\n" % (size, LARGE[:size]))
        time.sleep(0.2)
    assert service.start().connect().get_many(["key", "late"]) == {}


@pytest.mark.parametrize("request_bytes", [b"get" + b" large" * 12 + b"\r\n",
                                           b"set late 0 0 5\r\nla"], ids=["reply", "request"])
def test_a_client_that_gives_up_on_what_was_handed_over_may_have_lost_deletes(service,
                                                                              request_bytes):
    server = service.start(memory_limit=64)
    writer = server.connect()
    writer.set_many([("key", "old"), ("large", LARGE)])
    with socket.create_connection(server.address, timeout=0.2) as impatient:
        # The reply to mn shows that the server has read the request behind it.
        impatient.sendall(b"mn\r\n" + request_bytes)
        wait_until(lambda: select.select([impatient], [], [], 0)[0], "the reply to mn")
        server.stop()
        with pytest.raises(TimeoutError):
            while impatient.recv(1 << 20):
                pass
    assert service.start().connect().get("key") is None


def test_a_client_that_sends_and_leaves_during_a_restart_has_lost_nothing(service):
    server = service.start()
    server.connect().set_many([("kept", "x"), ("deleted", "x")])
    server.stop()
    with socket.create_connection(server.address) as brief:
        # Corked, the request leaves with the FIN, however long this thread is kept waiting.
        brief.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        brief.sendall(b"delete deleted noreply\r\n")
    time.sleep(0.2)
    client = service.start().connect()
    wait_until(lambda: list(client.get_many(["kept", "deleted"])) == [b"kept"], "the delete")


def test_a_set_that_a_replaying_client_has_given_up_on_is_not_run(service):
    server = service.start()
    replaying = server.connect()
    replaying.command(REPLAYS)
    replaying.set("kept", "x")
    server.kill()
    with server.connect() as impatient:
        impatient.send(f"{REPLAYS}\r\nset late 0 0 3\r\nold\r\n")
        time.sleep(0.2)
    assert list(service.start(threads=1).connect().get_many(["kept", "late"])) == [b"kept"]


def test_a_full_listen_queue_may_have_lost_deletes(service):
    server = service.start(listen_backlog=2)
    server.connect().set("key", "old")
    server.stop()
    waiting = [server.connect() for _ in range(3)]
    service.start()
    assert waiting[0].get("key") is None


def test_many_brief_clients_beside_the_connections_lose_nothing(service):
    service.wrapper = ("prlimit", "--nofile=64:4096")
    server = service.start(conn_limit=40)
    clients = [server.connect() for _ in range(30)]
    assert [client.set("key", "value") for client in clients] == [b"STORED"] * 30
    server.stop()
    for _ in range(200):
        server.connect().close()
    service.start()
    assert clients[0].get("key") == b"value"


def test_a_restart_that_adds_an_address_stays_warm(service):
    service.start().connect().set("key", "value")
    service.restart(listen="127.0.0.1, 127.0.0.2")
    with Client(("127.0.0.2", service.port)) as other:
        assert other.get("key") == b"value"


@pytest.mark.parametrize("before, after, mistake", [
    ("127.0.0.1", "0.0.0.0", {}), ("0.0.0.0", "127.0.0.1", {}),
    ("127.0.0.1, 127.0.0.2", "127.0.0.1", {}), ("127.0.0.1", "0.0.0.0", {"pidfile": "/absent/p"})])
def test_a_restart_that_closes_a_listening_socket_may_have_lost_deletes(service, before, after,
                                                                        mistake):
    client = service.start(listen=before).connect()
    client.set("key", "old")
    server = service.restart(listen=after, **mistake)
    assert client.get("key") is None and "a listening socket was closed" in server.log
    with socket.socket() as other:
        is_served = other.connect_ex(("127.0.0.2", service.port)) == 0
    assert is_served == (after == "0.0.0.0" and not mistake)


def test_clients_of_an_earlier_release_count_as_stock_ones(service, store_path):
    server = service.start()
    replaying = server.connect()
    replaying.command(REPLAYS)
    replaying.set("key", "old")
    server.stop()
    with store_path.open("r+b") as store:
        # Such a release leaves the run's record, with its copy of the heartbeat, at zero.
        header = store.read(8192)
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        store.seek(header.rindex(header[header.index(boot_id) - 16:][:8]))
        store.write(bytes(24))
    server = service.start()
    assert server.connect().get("key") == b"old"
    server.stop()
    with server.connect() as impatient:
        impatient.send("get key\r\n")
        time.sleep(0.2)
    assert service.start().connect().get("key") is None


def test_a_unix_socket_outlives_the_process(service, tmp_path):
    path = str(tmp_path / "socket")
    service.start(unix_socket=path).stop()
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(path)
    with Client(peer) as client:
        service.start()
        assert client.set("key", "value") == b"STORED"
        service.restart()
        assert client.get("key") == b"value"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("change, cause", [
    ({"thraeds": 2}, "'thraeds' is not a key"), ({"listen": "192.0.2.77"}, "cannot listen"),
    ({"store": "/absent/store"}, "cannot make a store"), ({"store_node": 999}, "999")],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "")
def test_a_change_that_cannot_start_leaves_the_last_good_file_in_force(service, ending, change,
                                                                       cause):
    client = service.start(conn_limit=77).connect()
    client.set("key", "value")
    for _ in range(2):
        server = service.restart(ending, conn_limit=88, **change)
        assert cause in service.failures[0] and "as it was at the last good start" in server.log
        stats = server.stats()
        assert (stats["max_connections"], stats["reload_failed"]) == (77, 1)
    if ending == signal.SIGTERM:
        assert client.get("key") == b"value"


def test_the_last_good_file_has_what_was_reloaded(service):
    server = service.start(conn_limit=77)
    service.configure(conn_limit=88)
    server.reload()
    assert service.restart(thraeds=2).stats()["max_connections"] == 88

    del service.settings["thraeds"]
    service.configure(conn_limit=99, listen="192.0.2.77")
    service.process.reload()
    assert service.process.stats()["reload_failed"] == 0
    assert service.restart().stats()["max_connections"] == 77


def test_a_crash_takes_up_a_new_size_only_if_it_fits(service):
    service.start(discard_store="yes").connect().set("key", "value")
    assert service.restart(signal.SIGKILL, memory_limit=32).stats()["limit_maxbytes"] == 32 << 20
    client = service.process.connect()
    client.set("key", "value")
    assert service.restart(memory_limit="256g").stats()["limit_maxbytes"] == 32 << 20
    assert client.get("key") == b"value"
