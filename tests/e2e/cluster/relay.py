# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A bad network between a client and its servers: a relay that loses, delays and queues."""

import collections
import contextlib
import heapq
import itertools
import random
import selectors
import socket
import threading
import time


class Relay(contextlib.ExitStack):
    """Gives each server a loopback address. TCP passes whole, and datagrams meet these faults:

    loss, duplication  the chance of each, in both directions
    jitter_s           the most that a reply is held back, which reorders them
    delay_s            what every reply is held back
    bottleneck         (datagrams, seconds each): one queue that all replies share, as at a switch
    rewrite            a function that each reply passes through

    `streams` holds what the client has sent on each TCP connection.
    """

    loss = duplication = jitter_s = delay_s = 0
    bottleneck = None
    rewrite = bytes

    def __init__(self, hosts, seed=1, port=11211):
        super().__init__()
        self.names, self.streams = [], []
        self.dropped = self.reordered = 0
        self._random = random.Random(seed)
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._held, self._order, self._last_out = [], itertools.count(), -1
        self._queue = collections.deque()
        self._backs, self._sockets = {}, []
        self._fronts, self._stalled = [], []
        self.callback(lambda: [opened.close() for opened in self._sockets])
        for number, host in enumerate(hosts):
            self._listen((f"127.0.1.{number + 1}", port), host.address)
        self._running = True
        thread = threading.Thread(target=self._run)
        thread.start()
        self.callback(thread.join)
        self.callback(setattr, self, "_running", False)

    @contextlib.contextmanager
    def stalling(self):
        """What clients send on the connections that are open now arrives only after the block."""
        self._stalled = list(self._fronts)
        try:
            yield
        finally:
            self._stalled = []

    def _watch(self, opened, handler, *arguments):
        self._selector.register(opened, selectors.EVENT_READ, (handler, arguments))
        self._sockets.append(opened)
        return opened

    def _listen(self, address, target):
        self.names.append(f"{address[0]}:{address[1]}")
        self._watch(socket.create_server(address), self._accept, target)
        self._watch(self._datagram_socket(), self._take_request, target).bind(address)

    @staticmethod
    def _datagram_socket():
        opened = socket.socket(type=socket.SOCK_DGRAM)
        so_rcvbufforce = 33
        opened.setsockopt(socket.SOL_SOCKET, so_rcvbufforce, 16 << 20)
        return opened

    def _accept(self, listener, target):
        front, back = listener.accept()[0], socket.create_connection(target)
        self._fronts.append(front)
        self.streams.append(bytearray())
        for source, sink, record in ((front, back, self.streams[-1]), (back, front, None)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._watch(source, self._pass_on, sink, record)

    def _pass_on(self, source, sink, record):
        if source in self._stalled:
            return time.sleep(0.001)
        with contextlib.suppress(OSError):
            if data := source.recv(1 << 16):
                if record is not None:
                    record += data
                return sink.sendall(data)
        self._selector.unregister(source)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _copies(self):
        lost = self._random.random() < self.loss
        self.dropped += lost
        return range(0 if lost else 1 + (self._random.random() < self.duplication))

    def _take_request(self, front, target):
        datagram, client = front.recvfrom(2048)
        if (front, client) not in self._backs:
            self._backs[front, client] = self._watch(
                self._datagram_socket(), self._take_reply, front, client)
        for _ in self._copies():
            self._backs[front, client].sendto(datagram, target)

    def _through_bottleneck(self, now):
        """When the datagram leaves the queue, or None if that is full."""
        room, pace_s = self.bottleneck
        while self._queue and self._queue[0] <= now:
            self._queue.popleft()
        if len(self._queue) == room:
            self.dropped += 1
            return None
        self._queue.append((self._queue[-1] if self._queue else now) + pace_s)
        return self._queue[-1]

    def _take_reply(self, back, front, client):
        datagram = self.rewrite(back.recv(2048))
        for _ in self._copies():
            now = time.monotonic()
            if leaves := self._through_bottleneck(now) if self.bottleneck else now:
                due = leaves + self.delay_s + self._random.random() * self.jitter_s
                heapq.heappush(self._held, (due, next(self._order), front, datagram, client))

    def _run(self):
        while self._running:
            for key, _ in self._selector.select(0.001 if self._held else 0.02):
                handler, arguments = key.data
                handler(key.fileobj, *arguments)
            while self._held and self._held[0][0] <= time.monotonic():
                _, order, front, datagram, client = heapq.heappop(self._held)
                self.reordered += order < self._last_out
                self._last_out = order
                front.sendto(datagram, client)
