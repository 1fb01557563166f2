# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A topic in librdkafka's mock cluster, since neither Debian nor conda-forge has a broker."""

import ctypes
import json
import socket
import struct
from ctypes import c_char_p, c_void_p

import confluent_kafka

PARTITIONS = 4


class Topic:
    def __init__(self, partitions=PARTITIONS, linger_ms=0):
        library = self.library = ctypes.CDLL("librdkafka.so.1")
        for name in "conf_new", "new", "mock_cluster_new":
            getattr(library, f"rd_kafka_{name}").restype = c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
        settings = c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
        self.handle = c_void_p(library.rd_kafka_new(0, settings, None, 0))
        self.cluster = c_void_p(library.rd_kafka_mock_cluster_new(self.handle, 3))
        assert library.rd_kafka_mock_topic_create(self.cluster, b"changes", partitions, 3) == 0
        self.brokers = library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.producer = confluent_kafka.Producer({"bootstrap.servers": self.brokers,
                                                  "log_level": 0, "linger.ms": linger_ms})
        self.section = f"[kafka]\nbrokers = {self.brokers}\ntopic = changes\n"

    def close(self):
        del self.producer
        self.library.rd_kafka_mock_cluster_destroy(self.cluster)
        self.library.rd_kafka_destroy(self.handle)

    def set_leader(self, partition, broker):
        assert self.library.rd_kafka_mock_partition_set_leader(
            self.cluster, b"changes", partition, broker) == 0

    def stop_broker(self, broker):
        assert self.library.rd_kafka_mock_broker_set_down(self.cluster, broker) == 0

    def send(self, *records, **options):
        for key, value, version in records:
            self.producer.produce("changes", key=key, value=value, **options,
                                  headers={"version": str(version)} if version else {})
        assert self.producer.flush(10) == 0

    def leave_gap(self):
        """Uses up an offset of partition 0 with a batch that has no record, as compaction would."""
        self.set_leader(0, 1)
        body = struct.pack(">ibIhiqqqhii", 0, 2, 0, 0, 0, 0, 0, -1, -1, -1, 1)
        batch = struct.pack(">qi", 0, len(body)) + body
        produce = struct.pack(">hhihhhiih7siii", 0, 3, 1, -1, -1, 1, 1000, 1, 7, b"changes", 1, 0,
                              len(batch)) + batch
        host, port = self.brokers.split(",")[0].split(":")
        with socket.create_connection((host, int(port)), 10) as broker:
            broker.sendall(struct.pack(">i", len(produce)) + produce)
            assert broker.recv(4)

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


def debezium(op, before=None, after=None, connector="mysql", table="users", schemas=False):
    """A record with the members that Debezium's connector guides give a change event."""
    source = {"version": "2.7.0.Final", "connector": connector, "name": "shop",
              "ts_ms": 1798200000000, "snapshot": "false", "table": table,
              **({"db": "postgres", "schema": "app", "txId": 555, "lsn": 24023128}
                 if connector == "postgresql" else
                 {"db": "app", "server_id": 1, "file": "b.000003", "pos": 484, "row": 0})}
    value = {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1798200000001,
             "transaction": None}
    key = {"id": (after or before)["id"]} if after or before else None
    schema = {"type": "struct", "fields": [{"type": "int32", "field": "op"}], "name": "a}\"b"}
    return (*(part and json.dumps({"schema": schema, "payload": part} if schemas else part,
                                  separators=(",", ":")) for part in (key, value)), None)
