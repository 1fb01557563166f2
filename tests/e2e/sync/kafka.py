# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A topic in librdkafka's mock cluster, since neither Debian nor conda-forge has a broker."""

import contextlib
import ctypes
import json
import socket
import socketserver
import struct
import threading
from ctypes import c_char_p, c_void_p

import confluent_kafka

PARTITIONS = 4
API_METADATA, API_VERSIONS, API_DESCRIBE_CONFIGS = 3, 18, 32
TOPIC_AUTHORIZATION_FAILED = 29


def _text(text):
    return struct.pack(">h", len(text)) + text.encode()


def _receive(link):
    length = link.recv(4, socket.MSG_WAITALL)
    return length and link.recv(int.from_bytes(length, "big"), socket.MSG_WAITALL)


def _send(link, message):
    link.sendall(struct.pack(">i", len(message)) + message)


class _Describer(socketserver.ThreadingTCPServer):
    """Stands before the mock's only broker, and answers DescribeConfigs, which the mock lacks."""

    daemon_threads = True

    def __init__(self, broker, configs):
        super().__init__(("127.0.0.1", 0), self._serve)
        self.broker, self.configs = broker, configs

    def _describe(self, version):
        entries = [_text(name) + _text(value) + bytes(7 if version else 3)
                   for name, value in (self.configs or {}).items()]
        code = 0 if self.configs else TOPIC_AUTHORIZATION_FAILED
        return (struct.pack(">iihhb", 0, 1, code, -1, 2) + _text("changes")
                + struct.pack(">i", len(entries)) + b"".join(entries))

    def _amend(self, api, version, reply):
        """Lists the new request, makes this broker the controller, and gives it our port."""
        if api == API_VERSIONS and version < 3:
            count = int.from_bytes(reply[6:10], "big")
            start = struct.pack(">ihhh", count + 1, API_DESCRIBE_CONFIGS, 0, 1)
            return reply[:6] + start + reply[10:]
        if api == API_METADATA:
            start = reply.index(b"mockCluster")
            end = start + reply[start - 1] - (version >= 9)
            reply = reply[:end] + struct.pack(">i", 1) + reply[end + 4:]
        old, new = (b"127.0.0.1" + struct.pack(">i", port)
                    for _, port in (self.broker, self.server_address))
        return reply.replace(old, new)

    def _serve(self, client, *_):
        with contextlib.suppress(OSError), socket.create_connection(self.broker) as broker:
            while request := _receive(client):
                api, version = struct.unpack(">hh", request[:4])
                if api == API_DESCRIBE_CONFIGS:
                    _send(client, request[4:8] + self._describe(version))
                else:
                    _send(broker, request)
                    if not (reply := _receive(broker)):
                        return
                    _send(client, self._amend(api, version, reply))


class Topic:
    def __init__(self, partitions=PARTITIONS, linger_ms=0, brokers=3):
        library = self.library = ctypes.CDLL("librdkafka.so.1")
        for name in "conf_new", "new", "mock_cluster_new":
            getattr(library, f"rd_kafka_{name}").restype = c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
        settings = c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
        self.handle = c_void_p(library.rd_kafka_new(0, settings, None, 0))
        self.cluster = c_void_p(library.rd_kafka_mock_cluster_new(self.handle, brokers))
        assert not library.rd_kafka_mock_topic_create(self.cluster, b"changes", partitions, brokers)
        self.brokers = library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.producer = confluent_kafka.Producer({"bootstrap.servers": self.brokers,
                                                  "log_level": 0, "linger.ms": linger_ms})
        self.section = f"[kafka]\nbrokers = {self.brokers}\ntopic = changes\n"

    def close(self):
        del self.producer
        self.library.rd_kafka_mock_cluster_destroy(self.cluster)
        self.library.rd_kafka_destroy(self.handle)

    @property
    def first_broker(self):
        host, port = self.brokers.split(",")[0].split(":")
        return host, int(port)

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
        body = struct.pack(">ibIhiqqqhii", 0, 2, 0, 0, 0, 0, 0, -1, -1, -1, 1)
        batch = struct.pack(">qi", 0, len(body)) + body
        produce = struct.pack(">hhihhhiih7siii", 0, 3, 1, -1, -1, 1, 1000, 1, 7, b"changes", 1, 0,
                              len(batch)) + batch
        with socket.create_connection(self.first_broker, 10) as broker:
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


@contextlib.contextmanager
def described_topic(configs):
    """A topic whose configs the daemon can ask for. It is refused if they are None."""
    with contextlib.closing(Topic(brokers=1)) as topic, \
            _Describer(topic.first_broker, configs) as describer:
        threading.Thread(target=describer.serve_forever, args=(0.01,)).start()
        topic.section = topic.section.replace(topic.brokers, "%s:%d" % describer.server_address)
        try:
            yield topic
        finally:
            describer.shutdown()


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
