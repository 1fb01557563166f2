// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the kernel can tell of a connection's socket without its bytes being read.

#pragma once

#include <linux/sockios.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static inline size_t stream_unread_bytes(int descriptor) {
	int count = 0;
	ioctl(descriptor, SIOCINQ, &count);
	return (size_t)count;
}

// A client's FIN comes after all its data, so it is not seen while the receive buffer is full.
static inline bool stream_has_hung_up(int descriptor) {
	return poll(&(struct pollfd){descriptor, POLLRDHUP, 0}, 1, 0) > 0;
}

// Lets this much arrive unread, as far as net.ipv4.tcp_rmem allows.
static inline void stream_make_room(int descriptor, size_t bytes) {
	// Raising the low-water mark enlarges the buffer to match, and that stays. The kernel
	// charges its own overhead to the buffer too.
	setsockopt(descriptor, SOL_SOCKET, SO_RCVLOWAT, &(int){2 * (int)bytes}, sizeof(int));
	setsockopt(descriptor, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
	// A read makes TCP announce the wider window.
	recv(descriptor, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
}
