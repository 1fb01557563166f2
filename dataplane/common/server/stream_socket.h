// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Asking the kernel about a connection's socket, without taking any bytes from it.

#pragma once

#include <linux/sockios.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static inline size_t socket_unread_bytes(int descriptor) {
	int count = 0;
	ioctl(descriptor, SIOCINQ, &count);
	return (size_t)count;
}

// A client's FIN comes after all its data, so it is not seen while the receive buffer is full.
static inline bool socket_peer_has_closed(int descriptor) {
	return poll(&(struct pollfd){descriptor, POLLRDHUP, 0}, 1, 0) > 0;
}

// Lets this much arrive unread, as far as net.ipv4.tcp_rmem allows.
static inline void socket_grow_receive_buffer(int descriptor, size_t bytes) {
	// Raising SO_RCVLOWAT enlarges the buffer, and lowering it again does not shrink it. The
	// size is doubled because the kernel charges its own overhead to the buffer too.
	setsockopt(descriptor, SOL_SOCKET, SO_RCVLOWAT, &(int){2 * (int)bytes}, sizeof(int));
	setsockopt(descriptor, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
	// A read makes TCP announce the wider window.
	recv(descriptor, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
}
