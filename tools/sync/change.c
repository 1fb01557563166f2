// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/change.h"

#include "common/store/bounds.h"

#include <stddef.h>

// In a list, the key and the value follow this. A delete ends it before `version`.
struct packed_change {
	uint64_t read_ms;
	uint32_t holdoff_s;
	uint8_t kind;
	uint8_t key_bytes;
	uint64_t version;
	uint32_t ttl_s;
	uint32_t flags;
	uint32_t value_bytes;
} __attribute__((packed));

static size_t header_bytes(enum change_kind kind) {
	return kind == CHANGE_DELETE ? offsetof(struct packed_change, version)
				     : sizeof(struct packed_change);
}

bool key_is_legal(struct span key) {
	for (size_t i = 0; i < key.length; i++)
		if ((unsigned char)key.data[i] <= ' ' || key.data[i] == 0x7f)
			return false;
	return key.length > 0 && key.length <= KEY_LIMIT_BYTES;
}

struct change change_as_delete(const struct change *change) {
	return (struct change){
		.kind = CHANGE_DELETE,
		.key = change->key,
		.read_ms = change->read_ms,
		.holdoff_s = change->holdoff_s,
	};
}

void change_pack(struct buffer *list, const struct change *change) {
	struct packed_change header = {
		.read_ms = change->read_ms,
		.holdoff_s = change->holdoff_s,
		.kind = (uint8_t)change->kind,
		.key_bytes = (uint8_t)change->key.length,
		.version = change->version,
		.ttl_s = change->ttl_s,
		.flags = change->flags,
		.value_bytes = (uint32_t)change->value.length,
	};
	struct span head = {(const char *)&header, header_bytes(change->kind)};
	if (!buffer_grow(list, head.length + change->key.length + change->value.length))
		return;
	buffer_append(list, head);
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
	};
	*list = span_skip(*list, length + header.key_bytes + header.value_bytes);
	return true;
}
