# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Kafka as the source, against librdkafka's mock cluster."""

import json
from pathlib import Path

import confluent_kafka
import pytest

from harness import wait_until

pytestmark = pytest.mark.sanitized

PARTITIONS = 4  # what the mock gives a new topic
SAMPLE = Path(__file__).with_name("position-format-1-kafka.json")
RULE = "[rule all]\nkey = k:${key}\naction = update\n"


class Topic:
    def __init__(self):
        self.producer = confluent_kafka.Producer({"test.mock.num.brokers": 3, "log_level": 0})
        brokers = self.producer.list_topics("changes", timeout=10).brokers.values()
        self.brokers = ",".join(f"{broker.host}:{broker.port}" for broker in brokers)
        self.section = f"[kafka]\nbrokers = {self.brokers}\ntopic = changes\n"

    def send(self, *records, **options):
        for key, value, version in records:
            self.producer.produce("changes", key=key, value=value, **options,
                                  headers={"version": str(version)} if version else {})
        assert self.producer.flush(10) == 0

    def overflow_first_partition(self):
        for _ in range(12):  # the mock keeps 5 MB of a partition
            self.send(("big", "x" * 600_000, 1), partition=0)

    def committed(self):
        consumer = confluent_kafka.Consumer({"bootstrap.servers": self.brokers,
                                             "group.id": "memlane-sync"})
        partitions = [confluent_kafka.TopicPartition("changes", n) for n in range(PARTITIONS)]
        total = sum(max(each.offset, 0) for each in consumer.committed(partitions, timeout=10))
        consumer.close()
        return total


@pytest.fixture
def topic():
    return Topic()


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
    assert "no longer holds" in region.drain(status=3)
    region.drain("--on-loss", "flush")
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
    assert region.position().keys() == json.loads(SAMPLE.read_text()).keys()


def test_lead_in_another_partition_does_not_spare_a_server_from_a_gap(topic, region):
    start_from_sample(topic, region)
    topic.overflow_first_partition()
    region.position_path.write_text(region.adopt(SAMPLE).replace("0:2,", "0:14,"))
    region.drain("--on-loss", "flush")
    assert [region.survivors("a", "b", index=i) for i in (0, 1)] == [["a"], []]


def test_wrong_property_is_not_quoted(topic, region):
    region.configure(topic.section + "properties-file = properties\n" + RULE)
    (region.directory / "properties").write_text("# TLS\nsecurity.protocol = s3cret\n")
    log = region.drain(status=2)
    assert "properties:2" in log and "s3cret" not in log
