// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// UDP replies on their way to a socket, sent many to a system call.

#pragma once

#include "common/net/datagram.h"
#include "server/listeners.h"

#define OUTBOX_DATAGRAMS 64

// Where a reply goes, and the address that it must come from: the one that the request went to.
struct reply_path {
	int descriptor;
	union socket_address client;
	struct in6_addr service_address;
};

// Room for the ancillary data that gives a datagram's local address, in either family.
struct packet_info {
	alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct outgoing_datagram {
	union socket_address client;
	struct packet_info info;
	struct iovec vector;
	bool ends_reply;
	char bytes[DATAGRAM_LIMIT_BYTES];
};

// Zero it and set the counters to start. Each reply ends in one of the two.
struct outbox {
	struct counters *counters;
	enum counter sent_counter;
	enum counter lost_counter;
	int descriptor;
	bool reply_broken; // a datagram of the reply being sent was refused, so the rest are
			   // useless
	size_t count;
	struct mmsghdr messages[OUTBOX_DATAGRAMS];
	struct outgoing_datagram datagrams[OUTBOX_DATAGRAMS];
};

void outbox_add(struct outbox *outbox, const struct reply_path *path, uint16_t request_id,
		struct span reply);

// Never waits: what a full socket refuses is dropped and counted.
void outbox_flush(struct outbox *outbox);
