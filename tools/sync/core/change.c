// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/core/change.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"

#include <memlane.h>
#include <stddef.h>

#define LIST_LIMIT_BYTES GIBIBYTE

// In a list, the key and the value follow this header. A delete, the commonest change, omits the
// fields from `version` on, so that more deletes fit under backlog-limit.
struct packed_change {
	uint64_t read_ms;
	uint32_t holdoff_s;
	uint8_t kind;
	uint8_t key_bytes;
	uint64_t version;
	uint32_t ttl_s;
	uint32_t flags;
	uint32_t value_bytes;
	bool may_be_misnumbered;
} __attribute__((packed));

static size_t header_bytes(enum change_kind kind) {
	return kind == CHANGE_DELETE ? offsetof(struct packed_change, version)
				     : sizeof(struct packed_change);
}

struct change change_as_delete(const struct change *change) {
	return (struct change){
		.kind = CHANGE_DELETE,
		.key = change->key,
		.read_ms = change->read_ms,
		.holdoff_s = change->holdoff_s,
	};
}

size_t change_packed_bytes(const struct change *change) {
	return header_bytes(change->kind) + change->key.length + change->value.length;
}

void change_pack(struct buffer *list, const struct change *change) {
	ASSERT(change->key.length <= MEMLANE_KEY_LIMIT_BYTES);
	struct packed_change header = {
		.read_ms = change->read_ms,
		.holdoff_s = change->holdoff_s,
		.kind = (uint8_t)change->kind,
		.key_bytes = (uint8_t)change->key.length,
		.version = change->version,
		.ttl_s = change->ttl_s,
		.flags = change->flags,
		.value_bytes = (uint32_t)change->value.length,
		.may_be_misnumbered = change->may_be_misnumbered,
	};
	if (!buffer_grow(list, change_packed_bytes(change)))
		return;
	buffer_append(list, (struct span){(const char *)&header, header_bytes(change->kind)});
	buffer_append(list, change->key);
	buffer_append(list, change->value);
}

bool change_unpack(struct span *list, struct change *change) {
	if (list->length == 0)
		return false;
	struct packed_change header = {0};
	size_t length = header_bytes((uint8_t)list->data[offsetof(struct packed_change, kind)]);
	memcpy(&header, list->data, length);
	*change = (struct change){
		.key = {list->data + length, header.key_bytes},
		.value = {list->data + length + header.key_bytes, header.value_bytes},
		.version = header.version,
		.read_ms = header.read_ms,
		.ttl_s = header.ttl_s,
		.flags = header.flags,
		.holdoff_s = header.holdoff_s,
		.kind = header.kind,
		.may_be_misnumbered = header.may_be_misnumbered,
	};
	ASSERT(change_packed_bytes(change) <= list->length);
	*list = span_skip(*list, change_packed_bytes(change));
	return true;
}

struct collector collector_make(struct sync_counters *counters) {
	return (struct collector){
		.counters = counters,
		.changes = buffer_growing(LIST_LIMIT_BYTES),
		.value = buffer_growing(LIST_LIMIT_BYTES / 4),
	};
}

void collector_free(struct collector *collector) {
	buffer_free(&collector->changes);
	buffer_free(&collector->value);
}

void collector_clear(struct collector *collector) {
	buffer_truncate(&collector->changes, 0);
	if (collector->loss.happened)
		collector->loss = (struct loss){0};
}

void collector_begin(struct collector *collector, uint64_t made_ms) {
	collector_clear(collector);
	collector->read_ms = clock_steady_ms();
	collector->counters->source_lag_seconds = (MAX(clock_wall_ms(), made_ms) - made_ms) / 1000;
}

void collector_reject_key(struct collector *collector, const char *origin, struct span key) {
	collector->counters->illegal_keys_total++;
	if (log_limit_allows(&collector->key_warnings))
		log_warning("%s: left out the key '%.*s': a key is 1 to %d bytes, with no space or "
			    "control byte",
			    origin, (int)MIN(key.length, 80), key.data, MEMLANE_KEY_LIMIT_BYTES);
}

void collector_add(struct collector *collector, const char *origin, struct change change) {
	if (collector->is_scan && change.kind != CHANGE_SET)
		return;
	change.kind = collector->is_scan ? CHANGE_SCANNED : change.kind;
	change.read_ms = collector->read_ms;
	change.may_be_misnumbered = collector->may_be_misnumbered;
	if (memlane_key_is_valid(change.key.data, change.key.length))
		change_pack(&collector->changes, &change);
	else
		collector_reject_key(collector, origin, change.key);
}
