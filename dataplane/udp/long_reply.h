// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Replies that do not fit in their request's frame. They are cut into datagrams, and on a path with
// a small MTU each datagram is cut into IP fragments. Shorter datagrams would not do there, since
// libmemlane finds a datagram's place in its reply by multiplying its number by the usual length.

#pragma once

#include "udp/service.h"

struct long_reply {
	const struct packet *request;
	uint16_t request_id;
	struct span text; // with FRAME_SLACK_BYTES behind it
	uint32_t mtu_bytes; // of the path to the client
};

// How many frames a long reply takes: one for each datagram, or for each of its IP fragments.
size_t long_reply_frame_count(const struct long_reply *reply);

// Writes that many frames, each with FRAME_CAPACITY_BYTES, and sets their lengths. Each datagram
// that is cut into fragments takes the next number from `fragment_id`.
void long_reply_write(const struct long_reply *reply, uint32_t *fragment_id, struct frame *frames);
