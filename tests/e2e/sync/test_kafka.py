# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Kafka as the source, against librdkafka's mock cluster."""

import contextlib
import json
import time
from pathlib import Path

import pytest

from harness import run, wait_until

from .kafka import Topic, described_topic

pytestmark = pytest.mark.sanitized

SAMPLE = Path(__file__).with_name("position-format-1-kafka.json")
RULE = "[rule all]\nkey = k:${key}\naction = update\n"


def test_duplicates_and_reordering_are_harmless(topic, region):
    region.configure(topic.section + RULE)
    region.plant("k:bare")
    topic.send(("a", "new", 2), ("a", "old", 1), ("a", "new", 2), ("b", None, 5), ("b", "old", 4),
               ("c", None, 1), ("c", "", 2), ("d e", "x", 1), ("bare", "x", None), (None, "x", 1))
    region.drain()
    assert region.held(["k:a", "k:b", "k:c", "k:d%20e", "k:bare"]) == {
        b"k:a": b"new", b"k:c": b"", b"k:d%20e": b"x"}


def test_offsets_are_committed_only_after_delivery(topic, region):
    region.lay_out(clusters=2)
    region.configure(topic.section + "version-from = offset\n" + RULE)
    region.servers[0].kill()
    topic.send(("a", "1", None), ("a", "2", None), ("b", "3", None))
    daemon = region.start()
    both = {b"k:a": b"2", b"k:b": b"3"}
    wait_until(lambda: region.held(["k:a", "k:b"], 1) == both, "the server that is up")
    assert daemon.stop() == 0
    assert topic.committed() == 0
    region.revive(0)
    region.drain()
    assert region.held(["k:a", "k:b"], 0) == both
    assert topic.committed() == 3


def test_expired_records_stop_or_flush(topic, region):
    topic.send(("a", "1", 1), partition=0)
    region.follow(topic.section + "[rule all]\nkey = ${key}\n")
    region.plant("bystander")
    topic.overflow_first_partition()
    region.expect_loss("no longer holds")
    assert not region.survivors("bystander")


def start_from_sample(topic, region):
    """Each of two servers has had a record that the other has not, of partition 0 or 1."""
    region.lay_out(clusters=2)
    region.configure(topic.section + "[rule all]\nkey = ${key}\n")
    region.position_path.write_text(region.adopt(SAMPLE))
    topic.send(("before", "x", 1), ("a", "x", 1), partition=0)
    topic.send(("b", "x", 1), partition=1)
    region.plant("before", "a", "b")


def test_position_file_of_format_1_still_opens(topic, region):
    start_from_sample(topic, region)
    region.drain()
    assert [region.survivors("before", "a", "b", index=i) for i in (0, 1)] == [
        ["a", "before"], ["b", "before"]]
    assert region.position()["resume"] == "0:2,1:1,2:0,3:0"
    assert region.position().keys() >= json.loads(SAMPLE.read_text()).keys()


def test_lead_in_another_partition_does_not_spare_a_server_from_a_gap(topic, region):
    start_from_sample(topic, region)
    topic.overflow_first_partition()
    region.position_path.write_text(region.adopt(SAMPLE).replace("0:2,", "0:14,"))
    region.drain()
    assert [region.survivors("a", "b", index=i) for i in (0, 1)] == [["a"], []]


def test_wrong_property_is_not_quoted(topic, region):
    region.configure(topic.section + "properties-file = properties\n" + RULE)
    (region.directory / "properties").write_text("# TLS\nsecurity.protocol = s3cret\n")
    log = region.drain(status=2)
    assert "properties:2" in log and "s3cret" not in log


def test_key_that_moves_to_a_partition_with_lower_offsets_keeps_no_old_value(topic, region):
    region.configure(topic.section + "version-from = offset\n" + RULE)
    topic.send(*[(key, "old", None) for key in "ab"] * 5, partition=0)
    region.drain()
    assert len(region.survivors("k:a", "k:b")) == 2
    topic.send(("a", "new", None), ("b", None, None), partition=1)
    region.drain()
    assert region.survivors("k:a", "k:b") == []


@pytest.mark.parametrize("old_partition", [0, 1])
def test_key_in_two_partitions_of_a_backlog_is_deleted(topic, region, old_partition):
    """Nothing says which of its records is the later, whichever the daemon reads first."""
    region.configure(topic.section + "version-from = offset\n" + RULE)
    topic.send(*[("a", "old", None)] * 5, ("stays", "x", None), partition=old_partition)
    topic.send(("a", None, None), partition=1 - old_partition)
    region.drain()
    assert region.survivors("k:a", "k:stays") == ["k:stays"]


def test_timestamp_that_falls_keeps_no_old_value(topic, region):
    region.configure(topic.section + "version-from = timestamp\n" + RULE)
    now_ms = int(time.time() * 1000)
    topic.send(*[(key, "old", None) for key in "abc"], timestamp=now_ms)
    topic.send(("a", "new", None), ("b", None, None), timestamp=now_ms - 5)
    region.drain()
    assert region.survivors("k:a", "k:b", "k:c") == ["k:c"]


def test_partition_without_a_leader_is_reported_and_holds_up_no_other(topic, region):
    region.follow(topic.section + RULE)
    topic.send(("a", "1", 1), partition=0)
    topic.send(("b", "1", 1), partition=1)
    topic.set_leader(0, -1)
    assert "partition 0 of changes has no leader" in run(
        *region.command, "--check-config", status=2).stderr
    daemon = region.start()
    region.wait_for_metric("stuck_partitions", 1)
    daemon.wait_for(lambda: region.survivors("k:a", "k:b") == ["k:b"], "the other partition")
    topic.set_leader(0, 1)
    daemon.wait_for(lambda: region.survivors("k:a") and not region.metrics()["stuck_partitions"],
                    "the partition's return")
    assert "lost" not in daemon.log


@pytest.mark.parametrize("configs, pause_s, is_loss", [
    ({"cleanup.policy": "compact,delete", "delete.retention.ms": "600000"}, 500, False),
    ({"cleanup.policy": "compact,delete", "delete.retention.ms": "600000"}, 700, True),
    ({"cleanup.policy": "delete", "delete.retention.ms": "600000"}, 200_000, False),
    (None, 23 * 3600, False), (None, 25 * 3600, True)])
def test_pause_longer_than_a_tombstones_life_is_a_loss(region, configs, pause_s, is_loss):
    with described_topic(configs) as topic:
        region.follow(topic.section + RULE)
        region.plant("k:a", "bystander")
        position = region.position()
        caught_up_s, rest = position["mark"].split(maxsplit=1)
        position["mark"] = f"{int(caught_up_s) - pause_s} {rest}"
        region.position_path.write_text(json.dumps(position))
        log = region.drain()
    assert ("delete.retention.ms" in log, "cannot describe" in log) == (is_loss, configs is None)
    assert region.survivors("k:a", "bystander") == ["bystander", "k:a"][:2 - is_loss]
    assert int(region.position()["mark"].split()[0]) >= int(caught_up_s)


def test_broker_that_is_down_holds_up_no_other(topic, region):
    for partition in range(4):
        topic.set_leader(partition, 1 if partition else 2)
    region.follow(topic.section + RULE)
    daemon = region.start()
    topic.stop_broker(2)
    region.wait_for_metric("stuck_partitions", 1)
    topic.send(("b", "1", 1), partition=1)
    daemon.wait_for(lambda: region.survivors("k:b"), "the other broker's partition")
    assert daemon.log.count("following the log") == 1


def test_topic_that_is_made_anew_and_grows_past_the_position_is_a_loss(topic, region):
    topic.send(("a", "1", 1), partition=2)
    region.follow(topic.section + RULE)
    assert "lost" not in region.drain() and region.survivors("k:a")
    with contextlib.closing(Topic()) as new:
        new.send(("a", None, 2), ("b", "1", 1), partition=2)
        region.configure(new.section + RULE)
        region.expect_loss("made anew")
    assert not region.survivors("k:a")
