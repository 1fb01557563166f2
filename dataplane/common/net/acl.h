// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Access control for UDP: which datagrams get an answer, and how large it may be. A source address
// can be forged, so without these checks a server would amplify floods. Both planes put every
// request through an ACL, and all of a plane's threads may share one.

#pragma once

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/net/datagram.h"
#include "common/net/network.h"
#include "common/net/udp_settings.h"
#include "common/proto/request.h"
#include "common/store/reader.h"

// A limit on the reply bytes that each source address draws, in a fixed amount of memory. Sources
// whose hashes collide share a limit.
struct throttle;

// NULL if there is no memory. End it with free().
struct throttle *throttle_create(uint64_t bytes_per_second);

// A source may run one second ahead of its rate. The reply that takes it past that is still sent,
// so a low limit slows a large value down and does not shut it out.
bool throttle_allows(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms);
void throttle_charge(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms,
		     uint64_t bytes);

enum refusal_state {
	REFUSAL_NONE,
	REFUSAL_BUSY,
	REFUSAL_NOTED
};

// A refused source that is yet to be logged. Writer: the thread that has made it REFUSAL_BUSY.
struct refusal {
	_Atomic enum refusal_state state;
	struct in6_addr source;
	struct log_limit log_limit;
};

// How far UDP is closed. The control plane puts its level in the store, and a data plane whose own
// ACL is below that answers nobody.
enum udp_access {
	UDP_OPEN, // to the networks that the service is on
	UDP_LISTED, // to those of --udp-allow
	UDP_OFF,
};

struct udp_acl {
	enum udp_access access;
	struct throttle *throttle; // NULL if sources have no limit
	size_t reply_limit_bytes;
	size_t key_limit;
	bool writes;
	struct network_list allowed;
	struct network_list broadcasts;
	struct refusal refusal;
};

struct udp_request {
	uint16_t id;
	struct span body;
};

// `own` holds the networks that the service is on, which are allowed unless the settings name
// any or need some to be named.
int udp_acl_init(struct udp_acl *acl, const struct udp_settings *settings,
		 const struct network_list *own, struct error *error);
void udp_acl_free(struct udp_acl *acl);

// For the control plane, before it serves and after each reload. It logs what -Z, -Y and -S imply.
void udp_acl_publish(const struct udp_acl *acl, const struct udp_settings *settings,
		     const struct store *store);

static inline bool udp_acl_is_strict_enough(const struct udp_acl *acl, const struct store *store) {
	return acl->access >=
	       atomic_load_explicit(&store->header->udp_access, memory_order_relaxed);
}

// The checks that depend on the source's address alone. Counts a refusal under its reason.
bool udp_acl_admit_source(struct udp_acl *acl, struct counters *counters,
			  const struct in6_addr *source);

// Logs a source that has been refused since the last call. An lcore must not wait for the log, so
// it leaves this to another thread.
void udp_acl_log_refusal(struct udp_acl *acl);

// The addresses that agree with a given one in the bits of `mask`, and whose last 32 bits, in host
// order, are from `first` to `first + span`.
struct source_range {
	struct in6_addr mask;
	uint32_t first, span;
};

// Sources around one that has been admitted, all of which would be.
struct source_range udp_acl_sources_around(const struct udp_acl *acl,
					   const struct in6_addr *source);

static inline bool udp_body_is_binary(struct span body) {
	return span_starts_with(body, SPAN("\x80"));
}

// No reply of ours passes this test. So one that is reflected to us, or to another memlane, is
// dropped there and cannot start a loop.
static inline bool udp_body_is_request(struct span body) {
	return request_may_start(body) &&
	       (body.data[body.length - 1] == '\n' || udp_body_is_binary(body) ||
		memchr(body.data, '\n', body.length) != NULL);
}

// Takes memcached's header off a datagram that is at least that long.
static inline struct udp_request udp_request_of(struct span datagram) {
	return (struct udp_request){datagram_header_read(datagram.data).request_id,
				    span_skip(datagram, DATAGRAM_HEADER_BYTES)};
}

// The checks of the datagram itself. Counts a refusal under its reason.
static inline bool udp_admit_datagram(struct counters *counters, uint16_t source_port,
				      struct span datagram) {
	if (UNLIKELY(source_port == 0))
		COUNT(counters, udp_dropped_bad_source);
	else if (UNLIKELY(datagram.length < DATAGRAM_HEADER_BYTES))
		COUNT(counters, udp_dropped_malformed);
	else if (UNLIKELY(datagram_header_read(datagram.data).total != 1))
		COUNT(counters, udp_dropped_multipart);
	else if (UNLIKELY(!udp_body_is_request(udp_request_of(datagram).body)))
		COUNT(counters, udp_dropped_not_request);
	else
		return true;
	return false;
}

// The check of the source's rate, which comes just before the answer. Counts a refusal.
static inline bool udp_acl_admit_rate(struct udp_acl *acl, struct counters *counters,
				      const struct in6_addr *source, uint64_t now_ms) {
	if (LIKELY(acl->throttle == NULL) || throttle_allows(acl->throttle, source, now_ms))
		return true;
	COUNT(counters, udp_dropped_rate_limited);
	return false;
}

// Counts a datagram from a socket as received, and either admits it or counts why not. The caller
// of an admitted one counts how it ends.
bool udp_acl_admit(struct udp_acl *acl, struct counters *counters,
		   const struct handoff_route *route, struct span datagram, uint64_t now_ms);

size_t udp_body_key_count(struct span body);

static inline bool udp_acl_has_too_many_keys(const struct udp_acl *acl, struct span body) {
	// A key and its space take two bytes or more.
	return UNLIKELY(body.length / 2 > acl->key_limit) &&
	       udp_body_key_count(body) > acl->key_limit;
}

static inline bool udp_acl_reply_is_too_large(const struct udp_acl *acl,
					      const struct buffer *reply) {
	return reply->overflowed || reply->length > acl->reply_limit_bytes;
}

// Replaces the reply to a request that is past either limit with a partial one (partial.h).
void udp_acl_answer_in_part(const struct udp_acl *acl, struct reader *reader, struct span body,
			    struct buffer *reply);

// Charges a reply to the source that drew it.
static inline void udp_acl_charge(struct udp_acl *acl, const struct in6_addr *source,
				  size_t reply_bytes, uint64_t now_ms) {
	if (acl->throttle != NULL)
		throttle_charge(acl->throttle, source, now_ms,
				reply_bytes + (size_t)datagram_count(reply_bytes) *
						      DATAGRAM_HEADER_BYTES);
}
