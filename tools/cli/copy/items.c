// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/items.h"

#include "libmemlane/abi.h"

#include <inttypes.h>
#include <resolv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A mark is this bit, the source's hash and the value's. No server counts that far by itself, and
// clients that keep a CAS in a double lose nothing.
#define MARK_BIT (1ULL << 52)
#define MARK_VALUE_MASK ((1ULL << 36) - 1)

bool item_key_fits(struct span key) {
	return !key_needs_base64(key) || 4 * howmany(key.length, 3) <= KEY_LIMIT_BYTES;
}

void item_put_command(struct peer *peer, const char *name, struct span key,
		      const struct span *value) {
	char base64[KEY_LIMIT_BYTES + 1];
	bool is_encoded = key_needs_base64(key);
	if (is_encoded)
		b64_ntop((const unsigned char *)key.data, key.length, base64, sizeof(base64));
	buffer_append_format(&peer->output, "%s ", name);
	buffer_append(&peer->output, is_encoded ? span_of(base64) : key);
	if (value != NULL)
		buffer_append_format(&peer->output, " %zu", value->length);
	if (is_encoded)
		buffer_append(&peer->output, SPAN(" b"));
}

void item_ask(struct peer *peer, struct span key) {
	item_put_command(peer, "mg", key, NULL);
	buffer_append(&peer->output,
		      peer->is_memlane ? SPAN(" v f t c u V\r\n") : SPAN(" v f t c u\r\n"));
}

int item_receive(struct peer *peer, struct span key, struct parsed_reply *reply,
		 struct error *error) {
	int status = remote_read_reply(&peer->remote, reply, error);
	if (status < 0 || reply->type == REPLY_META_MISS)
		return status;
	if (reply->type != REPLY_META_VALUE)
		return remote_refuse_line(&peer->remote, reply->line, error);
	// The first reader of a stale value is told to refresh it. Marking the value again passes
	// that duty on to the next.
	if (reply->won_lease) {
		item_put_command(peer, "md", key, NULL);
		buffer_append_format(&peer->output, " I C%" PRIu64 "\r\n", reply->cas);
		peer->unread_count++;
	}
	bool is_lease = reply->data.length == 0 && (reply->won_lease || reply->lease_is_taken);
	return !is_lease && !reply->is_stale;
}

int items_finish(struct side *side, struct error *error) {
	int status = side_flush(side, error);
	FOR_EACH_PEER (peer, side) {
		struct parsed_reply reply;
		for (; status == 0 && peer->unread_count > 0; peer->unread_count--)
			status = remote_read_reply(&peer->remote, &reply, error);
	}
	return status;
}

static uint64_t source_bits(const struct peer *source) {
	union socket_address address = socket_address_widen(&source->address);
	uint64_t hash = XXH3_64bits_withSeed(
		&address.ipv6.sin6_addr, sizeof(address.ipv6.sin6_addr), address.ipv6.sin6_port);
	return MARK_BIT | (hash & (MARK_BIT - 1) & ~MARK_VALUE_MASK);
}

uint64_t item_mark(const struct peer *source, const struct parsed_reply *item) {
	uint64_t hash = XXH3_64bits_withSeed(item->data.data, item->data.length, item->flags);
	return source_bits(source) | (hash & MARK_VALUE_MASK);
}

bool mark_is_from(uint64_t cas, const struct peer *source) {
	return (cas & ~MARK_VALUE_MASK) == source_bits(source);
}
