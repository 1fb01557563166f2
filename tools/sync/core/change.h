// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A change is one thing to do to one cache key. It is all that delivery learns from a source.
// Changes wait in lists, packed one after another in a buffer.

#pragma once

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "sync/core/counters.h"
#include "sync/core/loss.h"

enum change_kind {
	CHANGE_DELETE,
	CHANGE_SET, // stores a value, unless the server has a newer version
	CHANGE_TOMBSTONE, // deletes, and makes the server refuse older versions for `ttl_s`
	CHANGE_UNMARK, // deletes the key's remote marker
	CHANGE_SCANNED, // a set that comes from a table scan, not from the log
	CHANGE_FLUSH_PREFIX, // removes every key that begins with `key`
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
	// The version may be lower than that of an earlier change, so a refusal does not show that
	// the server has something newer. The key is then deleted.
	bool may_be_misnumbered;
};

// A plain delete can replace any change to a value, since an absent key is never stale.
struct change change_as_delete(const struct change *change);

size_t change_packed_bytes(const struct change *change);

// Appends all of the change, or else sets the list's `overflowed`.
void change_pack(struct buffer *list, const struct change *change);

// Takes the first change off a list. The change points into the list. False if the list is empty.
bool change_unpack(struct span *list, struct change *change);

// Where one thread collects the changes of one commit, record or scanned row.
struct collector {
	struct sync_counters *counters;
	bool is_scan; // keep only sets: a scan fills the caches, and leaves deletes to the log
	bool makes_deletes; // also for a rule that updates, since the row is not whole
	bool may_be_misnumbered; // given to each change, as is `read_ms`
	uint64_t read_ms;
	struct buffer changes;
	struct loss loss; // of the changes that could not be collected
	struct buffer value; // where a rule builds a value
	struct log_limit key_warnings;
	struct log_limit version_warnings;
};

struct collector collector_make(struct sync_counters *counters);
void collector_free(struct collector *collector);

static inline bool collector_is_empty(const struct collector *collector) {
	return collector->changes.length == 0 && !collector->changes.overflowed &&
	       !collector->loss.happened;
}

// Drops what has been collected.
void collector_clear(struct collector *collector);

// The same, for a commit that is read now and was made at `made_ms`, Unix
// time.
void collector_begin(struct collector *collector, uint64_t made_ms);

// Counts and logs a key that no cache can hold. `origin` says where the key came from.
void collector_reject_key(struct collector *collector, const char *origin, struct span key);

// Adds a change, or rejects its key.
void collector_add(struct collector *collector, const char *origin, struct change change);
