// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Asking the kernel about a connection's socket, without taking any bytes from it.

#pragma once

#include "common/base/peer.h"

#include <linux/sockios.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static inline struct peer_text socket_peer_text(int descriptor) {
	struct peer peer = peer_of_socket(descriptor);
	return peer_format(&peer);
}

static inline size_t socket_unread_bytes(int descriptor) {
	int count = 0;
	ioctl(descriptor, SIOCINQ, &count);
	return (size_t)count;
}

// A client's FIN comes after all its data, so it is not seen while the receive buffer is full.
static inline bool socket_peer_has_closed(int descriptor) {
	return poll(&(struct pollfd){descriptor, POLLRDHUP, 0}, 1, 0) > 0;
}

// epoll reports a TCP socket as readable once this much has arrived. It does so earlier if the
// connection ends, or if the kernel will take no more.
static inline void socket_set_low_water(int descriptor, size_t bytes) {
	setsockopt(descriptor, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)bytes}, sizeof(int));
}

// Lets this much arrive unread, as far as net.ipv4.tcp_rmem allows.
static inline void socket_grow_receive_buffer(int descriptor, size_t bytes) {
	// Raising SO_RCVLOWAT enlarges the buffer, and lowering it again does not shrink it. The
	// size is doubled because the kernel charges its own overhead to the buffer too.
	socket_set_low_water(descriptor, 2 * bytes);
	socket_set_low_water(descriptor, 1);
	// A read makes TCP announce the wider window.
	recv(descriptor, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
}
