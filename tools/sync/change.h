// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One thing to do to one key, and the packed lists in which such things wait.

#pragma once

#include "common/base/buffer.h"

enum change_kind {
	CHANGE_DELETE,
	CHANGE_SET, // with a version
	CHANGE_TOMBSTONE, // with a version
	CHANGE_UNMARK, // deletes the key's remote marker
	CHANGE_SCANNED, // a set that comes from a bootstrap, not from the log
	CHANGE_KINDS,
};

struct change {
	struct span key;
	struct span value;
	uint64_t version;
	uint64_t read_ms; // when it was read from its source
	uint32_t ttl_s;
	uint32_t flags;
	uint32_t holdoff_s;
	enum change_kind kind;
};

// Whether the text protocol can carry the key: 1 to 250 bytes, with no space or control byte.
bool key_is_legal(struct span key);

// The delete that can stand in for a change, since a key that is absent is never wrong.
struct change change_as_delete(const struct change *change);

// Appends all of the change, or else sets the list's `overflowed`.
void change_pack(struct buffer *list, const struct change *change);

// Takes the first change off a list. The change points into it. False if the list is empty.
bool change_unpack(struct span *list, struct change *change);
