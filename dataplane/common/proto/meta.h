// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The flags of a meta command (mg, ms, md, ma and me), and the reply that they ask for.

#pragma once

#include "common/base/buffer.h"
#include "common/proto/request.h"
#include "common/store/reader.h"

// The bit of a flag's letter.
#define META_FLAG(letter) (1ULL << ((letter) - 'A'))

// It points into itself, so it must not be copied.
struct meta {
	struct span key; // decoded
	struct span written_key;
	struct span flags; // as written, since a reply keeps their order
	uint64_t given; // META_FLAG bits
	int32_t exptime; // T
	int32_t create_exptime; // N
	int32_t refresh_exptime; // R
	char mode; // M
	uint64_t compare_cas; // C
	uint64_t chosen_cas; // E
	uint64_t client_flags; // F
	uint64_t delta; // D
	uint64_t initial; // J
	uint64_t version; // V
	char key_storage[KEY_LIMIT_BYTES];
};

// Returns NULL, or the error to answer with.
const char *meta_parse(const struct request *request, struct meta *meta);

static inline bool meta_has(const struct meta *meta, char letter) {
	return (meta->given & META_FLAG(letter)) != 0;
}

// Whether both flags are given, and in this order.
bool meta_precedes(const struct meta *meta, char first, char second);

// What a reply can report. It leaves out any flag that is not in `reported`, except k and O, which
// only echo the request.
struct meta_facts {
	uint64_t reported; // META_FLAG bits
	uint64_t cas;
	uint64_t client_flags;
	uint64_t value_bytes;
	uint64_t version;
	uint32_t idle_s;
	uint32_t now_s;
	// Flags act from left to right, so t reports the deadline as it was before N and T, between
	// them, or after them, according to where t stands.
	uint32_t previous_deadline_s;
	uint32_t interim_deadline_s;
	uint32_t deadline_s;
	bool created;
	bool fetched_before;
	bool stale;
	bool won;
	bool already_won;
};

// What mg reports of an item that it leaves as it is.
struct meta_facts meta_facts_of(const struct reader *reader, const struct item *item);

// Appends the flag k, with the key as the request wrote it.
void meta_reply_key(struct buffer *output, const struct meta *meta);

// Appends the flags that follow a reply's code, and the line's end.
void meta_reply_flags(struct buffer *output, const struct meta *meta,
		      const struct meta_facts *facts);

// A reply that reports nothing of an item, such as EN or NF.
void meta_reply_code(struct buffer *output, const struct meta *meta, const char *code);

// mg's reply to a hit.
void meta_reply_item(struct buffer *output, const struct meta *meta, const struct meta_facts *facts,
		     const struct store *store, const struct item *item);
