# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""MEMLANE_FLUSH_PREFIX, on servers that have the command and on one that does not."""

import pytest

from harness.libmemlane import ANY_KEY, FLUSH_PREFIX, INCR, SET, request

pytestmark = pytest.mark.sanitized


@pytest.fixture
def open_on(connect):
    """open_on(server) gives a client, and the server as a request names it."""
    def open_client(server, **options):
        client = connect([server.endpoint], **options)
        return client, client.config.server(server.endpoint)
    return open_client


def test_a_walk_follows_its_cursor_to_the_end(server, open_on):
    server.connect().set_many((f"{prefix}:{n}", "x") for prefix in "ab" for n in range(5000))
    client, named = open_on(server, local_cache="1m", local_ttl_ms=60000)
    assert [client.get("a:1").source for _ in range(2)] == ["pool", "local"]
    cursors = []
    while cursors[-1:] != [0]:
        result = client.do(FLUSH_PREFIX, "a:", server=named, cas=cursors[-1] if cursors else 0)
        assert result.status == "ok"
        cursors.append(result.number)
    assert len(cursors) > 1 and server.stats()["curr_items"] == 5000
    assert client.get("a:1").status == "miss"


def test_a_step_keeps_its_place_among_the_writes(server, open_on):
    client, named = open_on(server)
    results = client.run([request(SET, "a:before", "x", server=named),
                          request(FLUSH_PREFIX, "a:", server=named),
                          request(SET, "a:after", "x", server=named)])
    assert [result.status for result in results] == ["ok"] * 3
    assert list(server.connect().get_many(["a:before", "a:after"])) == [b"a:after"]


@pytest.mark.parametrize("prefix", ["a:", "HTTP/", "noreply"])
def test_memcached_lacks_it_and_answers_the_requests_around_it(start_memcached, open_on, prefix):
    server = start_memcached()
    client, named = open_on(server)
    stored, flushed, counted = client.run([request(SET, "a:1", "10", server=named),
                                           request(FLUSH_PREFIX, prefix, server=named),
                                           request(INCR, "a:1", delta=5, server=named)])
    assert (stored.status, flushed.status, counted.status) == ("ok", "unsupported", "ok")
    assert counted.number == 15 and "no flush_prefix" in flushed.message
    # memcached takes a second to stop when asked.
    server.kill()


def test_a_server_that_forbids_it_is_not_taken_for_one_that_lacks_it(start_memlane, open_on):
    client, named = open_on(start_memlane("-F"))
    result = client.do(FLUSH_PREFIX, "a:", server=named)
    assert result.status == "server error" and "not allowed" in result.message


def test_it_needs_a_server_and_a_prefix_that_is_one_word(server, open_on):
    client, named = open_on(server)
    assert client.do(FLUSH_PREFIX, "a:").status == "invalid"
    for prefix in None, "", "a 1", "a\r\nflush_all", "a" * 251:
        assert client.do(FLUSH_PREFIX, prefix, server=named, options=ANY_KEY).status == "invalid"
    assert client.config.owners("a:", FLUSH_PREFIX, server=named) == []
