// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which datagrams get an answer, and how large. Both planes put every request through a gate, and
// all of a plane's threads may share one.

#pragma once

#include "base/buffer.h"
#include "base/log.h"
#include "proto/request.h"
#include "store/reader.h"
#include "udp/frame.h"
#include "udp/network.h"
#include "udp/settings.h"
#include "udp/throttle.h"

struct udp_gate {
	struct throttle *throttle; // NULL if sources have no limit
	size_t reply_limit_bytes;
	size_t key_limit;
	bool writes;
	struct network_list allowed;
	struct network_list broadcasts;
	struct log_limit refusals;
};

struct udp_request {
	uint16_t id;
	struct span body;
};

// `own` holds the networks that the service is on, which are allowed unless the settings name any.
int udp_gate_init(struct udp_gate *gate, const struct udp_settings *settings,
		  const struct network_list *own, struct error *error);
void udp_gate_free(struct udp_gate *gate);

static inline bool udp_gate_is_one_ipv4_host(const struct udp_gate *gate, in_addr_t source) {
	in_addr_t host = ntohl(source);
	return host >> IN_CLASSA_NSHIFT != 0 && !IN_MULTICAST(host) && host != INADDR_BROADCAST &&
	       !network_list_contains_ipv4(&gate->broadcasts, source);
}

// The checks that depend on the source's address alone. Counts a refusal under its reason.
bool udp_gate_admit_source(struct udp_gate *gate, struct counters *counters,
			   const struct in6_addr *source);

static inline bool udp_body_is_binary(struct span body) {
	return span_starts_with(body, SPAN("\x80"));
}

// No reply of ours passes this test. So one that is reflected to us, or to another memlane, dies
// there and cannot start a loop.
static inline bool udp_body_is_request(struct span body) {
	return request_may_start(body) &&
	       (body.data[body.length - 1] == '\n' || udp_body_is_binary(body) ||
		memchr(body.data, '\n', body.length) != NULL);
}

// Takes the frame header off a datagram that is at least that long.
static inline struct udp_request udp_request_of(struct span datagram) {
	return (struct udp_request){frame_header_read(datagram.data).request_id,
				    span_skip(datagram, FRAME_HEADER_BYTES)};
}

// The checks of the datagram itself. Counts a refusal under its reason.
static inline bool udp_admit_datagram(struct counters *counters, uint16_t source_port,
				      struct span datagram) {
	if (UNLIKELY(source_port == 0))
		COUNT(counters, udp_dropped_bad_source);
	else if (UNLIKELY(datagram.length < FRAME_HEADER_BYTES))
		COUNT(counters, udp_dropped_malformed);
	else if (UNLIKELY(frame_header_read(datagram.data).total != 1))
		COUNT(counters, udp_dropped_multipart);
	else if (UNLIKELY(!udp_body_is_request(udp_request_of(datagram).body)))
		COUNT(counters, udp_dropped_not_request);
	else
		return true;
	return false;
}

// The check of the source's budget, which comes just before the answer. Counts a refusal.
static inline bool udp_gate_admit_rate(struct udp_gate *gate, struct counters *counters,
				       const struct in6_addr *source, uint64_t now_ms) {
	if (LIKELY(gate->throttle == NULL) || throttle_allows(gate->throttle, source, now_ms))
		return true;
	COUNT(counters, udp_dropped_rate_limited);
	return false;
}

// Counts a datagram from a socket as received, and either admits it or counts why not. The caller
// of an admitted one counts how it ends.
bool udp_gate_admit(struct udp_gate *gate, struct counters *counters,
		    const struct handoff_route *route, struct span datagram, uint64_t now_ms);

// If the request names too many keys, gives it a partial reply (partial.h) and returns true.
bool udp_gate_refuse_keys(const struct udp_gate *gate, struct reader *reader, struct span body,
			  struct buffer *reply);

// Replaces a reply that has overflowed or is longer than the limit with a partial one.
void udp_gate_limit_reply(const struct udp_gate *gate, struct reader *reader, struct span body,
			  struct buffer *reply);

// The same for a get of one key, whose text the reply may have overwritten.
void udp_gate_limit_value(const struct udp_gate *gate, struct counters *counters,
			  struct buffer *reply);

// Charges a reply to the source that drew it.
static inline void udp_gate_charge(struct udp_gate *gate, const struct in6_addr *source,
				   size_t reply_bytes, uint64_t now_ms) {
	if (gate->throttle != NULL)
		throttle_charge(gate->throttle, source, now_ms,
				reply_bytes +
					(size_t)frame_count(reply_bytes) * FRAME_HEADER_BYTES);
}
