// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/prefix.h"

#include "common/base/macros.h"

#include <ctype.h>
#include <strings.h>

// "v2" and "oauth2" are names. With this many digits a word is more likely an id.
#define ID_DIGITS 3
#define SHORTEST_STEM 3

static const struct {
	const char *role;
	const char *words;
} roles[] = {
	{"sessions", "sess session sessions phpsessid sid login logins cart carts"},
	{"tokens", "auth oauth token tokens csrf nonce otp"},
	{"locks", "lock locks mutex semaphore"},
	{"counters", "counter counters ratelimit throttle quota"},
	{"jobs", "queue queues"},
};

static bool is_separator(char byte) {
	return byte == ':' || byte == '_' || byte == '.' || byte == '-' || byte == '/' ||
	       byte == '|' || byte == '#' || byte == '=';
}

static bool is_digit(char byte) {
	return byte >= '0' && byte <= '9';
}

static bool is_letter(char byte) {
	return isalpha((unsigned char)byte);
}

// The end of the run of like bytes that starts at `position`.
static size_t skip_while(struct span text, size_t position, bool (*is_like)(char byte)) {
	while (position < text.length && is_like(text.data[position]))
		position++;
	return position;
}

// A key with no separator has a prefix only if it is a word and a number, as "user8812" is.
static size_t stem_length(struct span key) {
	size_t length = skip_while(key, 0, is_letter);
	bool numbered = length < key.length && skip_while(key, length, is_digit) == key.length;
	return numbered && length >= SHORTEST_STEM && length <= PREFIX_TEXT_BYTES ? length : 0;
}

size_t prefix_extend(struct span key, size_t length) {
	size_t start = skip_while(key, length, is_separator);
	size_t end = start;
	size_t digits = 0;
	for (; end < key.length && !is_separator(key.data[end]); end++)
		digits += is_digit(key.data[end]);
	if (end == key.length)
		return length == 0 ? stem_length(key) : 0;
	// A short number may lead a key, as Django's version does in ":1:".
	bool is_id = digits >= ID_DIGITS || (length > 0 && digits == end - start);
	return is_id || end >= PREFIX_TEXT_BYTES ? 0 : end + 1;
}

bool prefix_contains(struct span outer, struct span inner) {
	return outer.length < inner.length && span_starts_with(inner, outer) &&
	       is_separator(outer.data[outer.length - 1]);
}

static const char *role_of_word(struct span word) {
	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++) {
		for (struct span rest = span_of(roles[i].words); rest.length > 0;) {
			struct span known = span_take_word(&rest);
			if (known.length == word.length &&
			    strncasecmp(known.data, word.data, word.length) == 0)
				return roles[i].role;
		}
	}
	return NULL;
}

const char *prefix_role(struct span prefix) {
	const char *role = NULL;
	for (size_t start = 0; start < prefix.length && role == NULL;) {
		size_t end = skip_while(prefix, start, is_letter);
		if (end > start)
			role = role_of_word((struct span){prefix.data + start, end - start});
		start = end + 1;
	}
	return role;
}
