// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The flags of a meta command (mg, ms, md, ma and me).

#pragma once

#include "common/proto/request.h"

// The bit of a flag's letter.
#define META_FLAG(letter) (1ULL << ((letter) - 'A'))

// The flags whose order shows in a reply.
#define META_ORDERED_FLAGS "cfhklstNORTV"

// It points into itself, so it must not be copied.
struct meta {
	struct span key; // decoded
	struct span written_key;
	struct span flags; // as written
	struct span opaque; // the flag O, with its letter
	uint64_t given; // META_FLAG bits
	char order[sizeof(META_ORDERED_FLAGS)]; // those of these flags that are given, as a string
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

// Returns NULL, or the error to answer with. The flags of `ms` start with the value's length.
const char *meta_parse_flags(enum command command, struct span key, struct span flags,
			     struct meta *meta);

static inline const char *meta_parse(const struct request *request, struct meta *meta) {
	return meta_parse_flags(request->command, request->key, request->arguments, meta);
}

static inline bool meta_has(const struct meta *meta, char letter) {
	return (meta->given & META_FLAG(letter)) != 0;
}

// Whether two of META_ORDERED_FLAGS are both given, and in this order.
bool meta_precedes(const struct meta *meta, char first, char second);
