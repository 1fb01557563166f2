// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The stages that every request takes on an lcore. Each is a loop over a batch of datagrams:
//
//   admit    checks the headers, and puts each request through the ACL
//   scan     finds the commands and their keys
//   look up  finds the keys' items, with their cache misses overlapping (store/lookup.h)
//   answer   writes the text of the replies
//   seal     copies each text over its request, and rewrites the headers
//
// A request stays whole until the last stage, since it may turn out to need the control plane.

#pragma once

#include "common/proto/reply.h"
#include "common/store/lookup.h"
#include "udp/service.h"

// A batch ends with the datagram that brings its requests' text to this length. That is a few
// hundred keys at most, whose items stay in the CPU's cache until they are copied.
#define BATCH_BYTES 4096
// A key or a line takes two bytes or more.
#define BATCH_READ_LIMIT ((BATCH_BYTES + FRAME_LIMIT_BYTES) / 2)

enum read_kind {
	READ_GET,
	READ_GETS,
	READ_LEASE_GET,
	READ_META_GET,
	READ_META_NOOP,
	READ_OTHER, // another text command, or a line that is wrong
	// These two stand for a whole datagram.
	READ_BINARY,
	READ_TOO_MANY_KEYS,
};

// One command of a datagram.
struct read {
	enum read_kind kind;
	const struct lookup *lookups_end; // its keys start where those of the read before it end
	// For mg, what follows the key. For READ_OTHER, the datagram from this line on.
	struct span text;
};

// An admitted request.
struct exchange {
	struct frame *frame;
	struct span body;
	const struct read *reads_end; // its reads start where those of the exchange before it end
	size_t reply_bytes; // 0 unless the reply is to go in the request's frame
};

// Pages that no request reaches cost nothing.
struct responder_memory {
	struct exchange exchanges[SERVED_FRAMES];
	struct read reads[BATCH_READ_LIMIT];
	struct lookup lookups[BATCH_READ_LIMIT];
	// The replies that wait to be sealed, one behind the other, and then the one being written.
	char text[SERVED_FRAMES * DATAGRAM_BODY_BYTES + UDP_REPLY_CEILING_BYTES +
		  2 * REPLY_LINE_BYTES];
};

// Some exchanges that lie side by side. Never empty, except from stage_admit().
struct batch {
	struct exchange *first, *end;
};

// Counts the frames that it drops. It sets the length of every frame to 0.
struct batch stage_admit(struct responder *responder, struct frame *frames, size_t count);

// Takes a batch from the front of `admitted`, and fills in its reads and the keys of its lookups.
struct batch stage_scan(struct responder *responder, struct batch admitted);

// Sends the long replies. True if it has handed a request to the control plane.
bool stage_answer(struct responder *responder, struct batch batch);

void stage_seal(struct responder *responder, struct batch batch);
