// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/acl.h"

#include "common/proto/partial.h"

#include <errno.h>
#include <stdlib.h>

#define THROTTLE_BUCKETS 65536
#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL

struct throttle {
	uint64_t bytes_per_second;
	uint64_t hash_seed;
	// For each hash of a source address, when the bytes sent to it so far would have left at
	// the allowed rate (a virtual scheduling token bucket). Writers: all threads, by compare
	// and exchange.
	_Atomic uint64_t drained_at_ns[THROTTLE_BUCKETS];
};

struct throttle *throttle_create(uint64_t bytes_per_second) {
	struct throttle *throttle = calloc(1, sizeof(*throttle));
	if (throttle != NULL) {
		throttle->bytes_per_second = bytes_per_second;
		arc4random_buf(&throttle->hash_seed, sizeof(throttle->hash_seed));
	}
	return throttle;
}

static _Atomic uint64_t *bucket_of(struct throttle *throttle, const struct in6_addr *source) {
	uint64_t hash = XXH3_64bits_withSeed(source, sizeof(*source), throttle->hash_seed);
	return &throttle->drained_at_ns[hash % THROTTLE_BUCKETS];
}

bool throttle_allows(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms) {
	return atomic_load_explicit(bucket_of(throttle, source), memory_order_relaxed) <
	       now_ms * NS_PER_MS + NS_PER_SECOND;
}

void throttle_charge(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms,
		     uint64_t bytes) {
	_Atomic uint64_t *bucket = bucket_of(throttle, source);
	uint64_t now_ns = now_ms * NS_PER_MS;
	uint64_t cost_ns = bytes * NS_PER_SECOND / throttle->bytes_per_second;
	uint64_t drained_at_ns = atomic_load_explicit(bucket, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(bucket, &drained_at_ns,
					     MAX(drained_at_ns, now_ns) + cost_ns))
		continue;
}

int udp_acl_init(struct udp_acl *acl, const struct udp_settings *settings,
		 const struct network_list *own, struct error *error) {
	*acl = (struct udp_acl){
		.access = settings->allow.count > 0    ? UDP_LISTED
			  : settings->needs_allow_list ? UDP_OFF
						       : UDP_OPEN,
		.reply_limit_bytes = settings->reply_limit_bytes,
		.key_limit = settings->key_limit,
		.writes = settings->writes,
	};
	network_list_add_broadcasts(&acl->broadcasts, own);
	if (acl->access == UDP_OPEN)
		acl->allowed = *own;
	for (size_t i = 0; i < settings->allow.count; i++) {
		int status = network_list_parse(&acl->allowed, settings->allow.values[i], error);
		if (status < 0)
			return status;
	}
	if (settings->source_limit_bytes == 0)
		return 0;
	acl->throttle = throttle_create(settings->source_limit_bytes);
	return acl->throttle ? 0 : error_set(error, -ENOMEM, "no memory for --udp-source-limit");
}

void udp_acl_free(struct udp_acl *acl) {
	free(acl->throttle);
	acl->throttle = NULL;
}

void udp_acl_publish(const struct udp_acl *acl, const struct udp_settings *settings,
		     const struct store *store) {
	store->header->udp_access = settings->needs_allow_list ? acl->access : UDP_OPEN;
	if (acl->access == UDP_OFF)
		log_info("UDP is off in both planes, since it has no TLS and no passwords; to "
			 "answer "
			 "trusted networks all the same, give both --udp-allow");
	else if (settings->needs_allow_list)
		log_warning(
			"UDP is answered in the clear and with no password, for the networks of "
			"--udp-allow");
}

static bool is_one_host(const struct udp_acl *acl, const struct in6_addr *source) {
	if (!address_is_ipv4(source))
		return !IN6_IS_ADDR_MULTICAST(source) && !IN6_IS_ADDR_UNSPECIFIED(source);
	in_addr_t host = ntohl(source->s6_addr32[3]);
	return host >> IN_CLASSA_NSHIFT != 0 && !IN_MULTICAST(host) && host != INADDR_BROADCAST &&
	       !network_list_contains(&acl->broadcasts, source);
}

// The caller's next store to `state` is the release that the next acquire here pairs with.
static bool take_refusal(struct refusal *refusal, enum refusal_state expected) {
	return atomic_load_explicit(&refusal->state, memory_order_relaxed) == expected &&
	       atomic_compare_exchange_strong(&refusal->state, &expected, REFUSAL_BUSY);
}

void udp_acl_log_refusal(struct udp_acl *acl) {
	struct refusal *refusal = &acl->refusal;
	if (!take_refusal(refusal, REFUSAL_NOTED))
		return;
	struct in6_addr source = refusal->source;
	atomic_store(&refusal->state, REFUSAL_NONE);
	if (log_limit_allows(&refusal->log_limit))
		log_warning("refused UDP from %s, which %s", address_format(&source).text,
			    is_one_host(acl, &source) ? "is outside the allow-list; see --udp-allow"
						      : "is not the address of one host");
}

bool udp_acl_admit_source(struct udp_acl *acl, struct counters *counters,
			  const struct in6_addr *source) {
	bool one_host = is_one_host(acl, source);
	if (LIKELY(one_host && network_list_contains(&acl->allowed, source)))
		return true;
	if (one_host)
		COUNT(counters, udp_dropped_not_allowed);
	else
		COUNT(counters, udp_dropped_bad_source);
	if (take_refusal(&acl->refusal, REFUSAL_NONE)) {
		acl->refusal.source = *source;
		atomic_store(&acl->refusal.state, REFUSAL_NOTED);
	}
	return false;
}

// It starts from the allowed network, and leaves out all that is_one_host() would refuse.
struct source_range udp_acl_sources_around(const struct udp_acl *acl,
					   const struct in6_addr *source) {
	const struct network *allowed = acl->allowed.networks;
	while (!network_contains(allowed, source))
		allowed++;
	struct source_range range = {allowed->mask, 0, UINT32_MAX};
	if (!address_is_ipv4(source)) {
		// The first byte tells multicast. Where it is 0, the address may be unspecified or
		// mapped.
		memset(&range.mask, 0xff, source->s6_addr[0] != 0 ? 1 : sizeof(range.mask));
		return range;
	}
	range.mask.s6_addr32[3] |= htonl(IN_CLASSA_NET);
	uint32_t host = ntohl(source->s6_addr32[3]), last = INADDR_BROADCAST - 1;
	for (size_t i = 0; i < acl->broadcasts.count; i++) {
		uint32_t broadcast = ntohl(acl->broadcasts.networks[i].address.s6_addr32[3]);
		if (broadcast < host)
			range.first = MAX(range.first, broadcast + 1);
		else
			last = MIN(last, broadcast - 1);
	}
	range.span = last - range.first;
	return range;
}

bool udp_acl_admit(struct udp_acl *acl, struct counters *counters,
		   const struct handoff_route *route, struct span datagram, uint64_t now_ms) {
	COUNT(counters, udp_requests);
	if (!udp_acl_admit_source(acl, counters, &route->client_address)) {
		udp_acl_log_refusal(acl);
		return false;
	}
	if (!udp_admit_datagram(counters, route->client_port, datagram))
		return false;
	COUNT_MANY(counters, udp_bytes_read, datagram.length - DATAGRAM_HEADER_BYTES);
	return udp_acl_admit_rate(acl, counters, &route->client_address, now_ms);
}

// Only get, gets, gat and gats take many keys.
static size_t count_keys_in_line(struct span line) {
	struct span command = span_take_word(&line);
	bool touches = span_starts_with(command, SPAN("gat"));
	if (!touches && !span_starts_with(command, SPAN("get")))
		return 0;
	if (touches)
		span_take_word(&line);
	size_t count = 0;
	for (struct span key; (key = span_take_word(&line)).length > 0;)
		count += !span_equal(key, SPAN("\r"));
	return count;
}

size_t udp_body_key_count(struct span body) {
	size_t count = 0;
	for (const char *end; (end = memchr(body.data, '\n', body.length)) != NULL;) {
		size_t length = (size_t)(end - body.data);
		count += count_keys_in_line((struct span){body.data, length});
		body = span_skip(body, length + 1);
	}
	return count;
}

void udp_acl_answer_in_part(const struct udp_acl *acl, struct reader *reader, struct span body,
			    struct buffer *reply) {
	struct partial_limits limits = {acl->reply_limit_bytes, acl->key_limit,
					udp_acl_has_too_many_keys(acl, body)
						? "too many keys for UDP; use TCP"
						: "reply too large for UDP; use TCP"};
	COUNT(reader->counters, udp_refused_too_large);
	buffer_truncate(reply, 0);
	partial_answer(reader, body, limits, reply);
}
