# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Debezium's change events on Kafka. The records are made here, in the form of its guides."""

import base64

import pytest

from .kafka import debezium, described_topic
from .rig import UPDATES, USERS

pytestmark = pytest.mark.sanitized

BY_NAME = USERS + "key = name:${name}\n"


def user(number, name="a", revision=1):
    return {"id": number, "name": name, "revision": revision}


def drain(topic, region, rule, *records):
    region.configure(topic.section + "format = debezium\n" + rule)
    topic.send(*records, partition=0)
    return region.drain()


@pytest.mark.parametrize("schemas", [False, True])
def test_rows_give_their_old_and_new_keys(topic, region, schemas):
    region.lay_out()
    huge = 2 ** 64 - 1
    keys = ["name:old", 'name:"é"%0A', "name:other", "user:1", "user:2", "user:3", f"user:{huge}"]
    region.plant(*keys)
    delete = debezium("d", user(2, None), schemas=schemas)
    log = drain(topic, region, BY_NAME,
                debezium("u", user(1, "old"), user(1, '"é"\n'), schemas=schemas), delete,
                (delete[0], None, None), debezium("c", None, user(huge), schemas=schemas),
                debezium("c", None, user(3, "other"), table="orders", schemas=schemas))
    assert "lost" not in log and '"orders", which no rule names' in log
    assert region.survivors(*keys) == ["name:other", "user:3"]


def test_values_are_stored_by_their_rows_versions(topic, region):
    unavailable = "__debezium_unavailable_value"
    drain(topic, region, UPDATES, debezium("r", None, user(1, "read")),
          debezium("u", user(2, "long"), user(2, unavailable, 2), "postgresql"),
          debezium("d", user(3, "gone", 5)), debezium("r", None, user(3, "gone", 5)),
          debezium("c", None, user(4, "old", 5)),
          debezium("u", None, user(4, "fell", 4), "postgresql"),
          *(debezium("u", None, user(number, value), "postgresql") for number, value in enumerate(
              [unavailable, [unavailable], base64.b64encode(unavailable.encode()).decode()], 5)))
    assert region.held([f"user:{number}" for number in range(1, 8)]) == {
        b"user:1": b"read", b"user:2": b"long"}


@pytest.mark.parametrize("record, cause", [
    (debezium("t"), "TRUNCATE"), (debezium("c", None, {"id": 1}), "'name'"),
    (debezium("u", None, user(1), "postgresql"), "'name'"),
    (debezium("d", user(1, "", 0), None, "postgresql"), "'name'"),
    (('{"id":1}', '{"id":1,"name":"flattened"}', None), "not a change event"),
    (('{"id":1}', debezium("c", None, user(1))[1][:-9], None), "not a change event")])
def test_record_that_leaves_a_key_unknown_is_a_loss(topic, region, record, cause):
    region.lay_out()
    region.plant("name:old", "bystander")
    assert cause in drain(topic, region, BY_NAME, record)
    assert region.survivors("name:old", "bystander") == ["bystander"]


def test_key_of_the_record_needs_no_old_row(topic, region):
    region.lay_out()
    region.plant("user:0", "user:1", "user:2")
    assert "lost" not in drain(topic, region, USERS, debezium("u", None, user(1), "postgresql"),
                               debezium("d", user(0, "", 0), None, "postgresql"))
    assert region.survivors("user:0", "user:1", "user:2") == ["user:2"]


def test_record_is_not_taken_for_a_raw_one(topic, region):
    region.follow(topic.section + "[rule all]\nkey = product:${key}\n")
    region.plant("product:1", "bystander")
    topic.send(debezium("c", None, user(1)))
    region.expect_loss("set format = debezium")
    assert region.survivors("product:1", "bystander") == ["bystander"]


@pytest.mark.parametrize("policy", ["compact", "delete"])
def test_gap_in_a_compacted_topic_is_a_loss(region, policy):
    with described_topic({"cleanup.policy": policy}) as topic:
        drain(topic, region, BY_NAME, debezium("c", None, user(1, "first")))
        region.plant("name:first")
        topic.leave_gap()
        log = drain(topic, region, BY_NAME, debezium("u", user(1, "second"), user(1, "third")))
    assert ("compaction" in log) == (not region.survivors("name:first")) == (policy == "compact")
