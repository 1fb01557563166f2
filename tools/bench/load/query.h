// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The text of a get, and the check of its reply, for every transport.

#pragma once

#include "bench/load/dataset.h"

// A get, and how much of its reply has been checked.
struct query {
	uint32_t *numbers; // of its keys
	uint16_t count;
	uint16_t passed; // keys that the reply has answered or left out
	uint16_t hits;
};

enum verdict {
	VERDICT_RIGHT,
	VERDICT_UNFINISHED, // right so far
	VERDICT_REFUSED, // SERVER_ERROR, or memlane's END_PARTIAL
	VERDICT_OTHER_KEY, // an intact value, but not one that was asked for
	VERDICT_DAMAGED,
};

// Where sizes are fixed, one get differs from the next only in its keys' digits, and so does the
// VALUE line of a hit. A load therefore copies its gets from a template, and compares hits with one
// byte for byte in place of parsing them. On a link in shared memory an lcore answers a get in a
// few hundred cycles, so a load that formatted and parsed each would measure itself and not the
// server.
struct request_template {
	struct buffer get, header; // both are empty where sizes vary
	size_t hit_bytes; // a header, its value and the line end
	size_t prefix_bytes, key_bytes, value_bytes;
};

// Appends the get. Keys that would take the buffer past its limit are dropped from the query.
void query_append(struct buffer *buffer, const struct dataset *dataset, struct query *query);

// Appends what a server should send for a hit: the VALUE line and the data block.
void query_append_hit(struct buffer *buffer, const struct dataset *dataset, uint32_t number);

// Checks `text` as more of the query's reply, and takes off its front each whole value that is
// right, and the END. A refusal is taken too, and `*refusal` is then its line. A template of
// zeros will do for a caller that has none.
enum verdict query_check(const struct dataset *dataset, const struct request_template *template,
			 struct query *query, struct span *text, struct span *refusal);

// For gets with as many keys as `example`. False if memory is short. Free it either way.
bool template_init(struct request_template *template, const struct dataset *dataset,
		   struct query example);
void template_free(struct request_template *template);

// Where in a get the digits of the key at `position` lie.
static inline size_t template_digits_offset(const struct request_template *template,
					    size_t position) {
	return strlen("get ") + position * (template->key_bytes + 1) + template->prefix_bytes;
}

// Writes what query_append() would.
static inline void template_write_get(const struct request_template *template,
				      const struct query *query, char *text) {
	memcpy(text, template->get.data, template->get.length);
	for (size_t i = 0; i < query->count; i++) {
		uint64_t digits = key_digits(query->numbers[i]);
		memcpy(text + template_digits_offset(template, i), &digits, KEY_DIGITS);
	}
}

// Whether each text, which has at least hit_bytes, starts with the right hit for its number.
bool template_all_hit(const struct request_template *template, const char *const *texts,
		      const uint32_t *numbers, unsigned count);
