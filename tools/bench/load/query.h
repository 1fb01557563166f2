// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The text of a get, and the check of its reply, for every transport. A get is here any request
// that reads keys: one command with all of them, or a command for each.

#pragma once

#include "bench/load/dataset.h"

#define READ_COMMAND_CHOICES "get|gets|mg|lease-get"
enum read_command {
	READ_GET,
	READ_GETS,
	READ_META_GET, // mg KEY v f t
	READ_LEASE_GET,
};

// How a get is written. Zeros give one plain `get` with all the keys.
struct query_form {
	enum read_command command;
	bool is_split; // each key has a command of its own, as mg and lease-get require
};

// A get, and how much of its reply has been checked.
struct query {
	uint32_t *numbers; // of its keys
	uint16_t count;
	uint16_t passed; // keys that the reply has answered or left out
	uint16_t hits;
	// These two are only for a split get.
	bool awaits_end; // the next key has had its value, but not yet the END after it
	bool has_refusal; // of any of its commands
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
	struct query_form form;
	struct buffer get; // empty where sizes vary
	struct buffer header; // also empty for gets, whose CAS varies, and mg, which names no key
	size_t hit_bytes; // a header, its value and the line end; 0 without a header
	size_t first_digits_offset, key_stride_bytes; // in `get`
	size_t prefix_bytes, key_bytes, value_bytes;
};

// `split` matters only to the commands that can take several keys.
struct query_form query_form_of(enum read_command command, bool split);

// How many keys of one length fit in a get of `limit_bytes`.
size_t query_key_capacity(struct query_form form, size_t key_bytes, size_t limit_bytes);

// Appends the get. Keys that would take the buffer past its limit are dropped from the query.
void query_append(struct buffer *buffer, const struct dataset *dataset, struct query_form form,
		  struct query *query);

// Appends what a server should send for a hit of `get`: the VALUE line and the data block.
void query_append_hit(struct buffer *buffer, const struct dataset *dataset, uint32_t number);

// Checks `text` as more of the query's reply, and takes off its front each whole value that is
// right, and the END. A refusal is taken too, and `*refusal` is then its line. A template of
// zeros will do for a plain get. Any CAS or lease token is right if it is a well-written number.
enum verdict query_check(const struct dataset *dataset, const struct request_template *template,
			 struct query *query, struct span *text, struct span *refusal);

// For gets with as many keys as `example`. False if memory is short. Free it either way.
bool template_init(struct request_template *template, const struct dataset *dataset,
		   struct query_form form, struct query example);
void template_free(struct request_template *template);

// Where in a get the digits of the key at `position` lie.
static inline size_t template_digits_offset(const struct request_template *template,
					    size_t position) {
	return template->first_digits_offset + position * template->key_stride_bytes;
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
