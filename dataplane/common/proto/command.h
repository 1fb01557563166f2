// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every command of the text and meta protocols, declared once.

#pragma once

#include "common/base/span.h"

// What a command may do, which decides who can answer it and over what.
enum access {
	ACCESS_READ, // an lcore can answer it
	ACCESS_LEASE, // a read that may grant a lease, which only the control plane can do
	ACCESS_WRITE, // refused over UDP unless --udp-writes is given
	ACCESS_STREAM, // never for UDP
};

// The words that follow a command's name.
enum syntax {
	SYNTAX_WORDS, // no key
	SYNTAX_KEY, // KEY ...
	SYNTAX_KEYS, // KEY KEY ...
	SYNTAX_TIMED_KEYS, // EXPTIME KEY KEY ...
};

// X(enumerator, name, access, syntax, fewest words after the name, the word with the value's
// length) Lookup is in this order, so the busiest come first.
#define COMMANDS(X)                                                      \
	X(GET, "get", ACCESS_READ, SYNTAX_KEYS, 1, 0)                    \
	X(SET, "set", ACCESS_WRITE, SYNTAX_KEY, 4, 4)                    \
	X(GETS, "gets", ACCESS_READ, SYNTAX_KEYS, 1, 0)                  \
	X(META_GET, "mg", ACCESS_LEASE, SYNTAX_KEY, 1, 0)                \
	X(META_SET, "ms", ACCESS_WRITE, SYNTAX_KEY, 2, 2)                \
	X(LEASE_GET, "lease-get", ACCESS_LEASE, SYNTAX_KEY, 1, 0)        \
	X(LEASE_SET, "lease-set", ACCESS_WRITE, SYNTAX_KEY, 5, 5)        \
	X(DELETE, "delete", ACCESS_WRITE, SYNTAX_KEY, 1, 0)              \
	X(META_DELETE, "md", ACCESS_WRITE, SYNTAX_KEY, 1, 0)             \
	X(META_NOOP, "mn", ACCESS_READ, SYNTAX_WORDS, 0, 0)              \
	X(META_ARITHMETIC, "ma", ACCESS_WRITE, SYNTAX_KEY, 1, 0)         \
	X(ADD, "add", ACCESS_WRITE, SYNTAX_KEY, 4, 4)                    \
	X(CAS, "cas", ACCESS_WRITE, SYNTAX_KEY, 5, 4)                    \
	X(INCR, "incr", ACCESS_WRITE, SYNTAX_KEY, 2, 0)                  \
	X(DECR, "decr", ACCESS_WRITE, SYNTAX_KEY, 2, 0)                  \
	X(TOUCH, "touch", ACCESS_WRITE, SYNTAX_KEY, 2, 0)                \
	X(GAT, "gat", ACCESS_WRITE, SYNTAX_TIMED_KEYS, 2, 0)             \
	X(GATS, "gats", ACCESS_WRITE, SYNTAX_TIMED_KEYS, 2, 0)           \
	X(REPLACE, "replace", ACCESS_WRITE, SYNTAX_KEY, 4, 4)            \
	X(APPEND, "append", ACCESS_WRITE, SYNTAX_KEY, 4, 4)              \
	X(PREPEND, "prepend", ACCESS_WRITE, SYNTAX_KEY, 4, 4)            \
	X(METAGET, "metaget", ACCESS_READ, SYNTAX_KEY, 1, 0)             \
	X(VERSION, "version", ACCESS_READ, SYNTAX_WORDS, 0, 0)           \
	X(FLUSH_ALL, "flush_all", ACCESS_WRITE, SYNTAX_WORDS, 0, 0)      \
	X(META_DEBUG, "me", ACCESS_STREAM, SYNTAX_KEY, 1, 0)             \
	X(STATS, "stats", ACCESS_STREAM, SYNTAX_WORDS, 0, 0)             \
	X(LRU_CRAWLER, "lru_crawler", ACCESS_STREAM, SYNTAX_WORDS, 0, 0) \
	X(VERBOSITY, "verbosity", ACCESS_STREAM, SYNTAX_WORDS, 0, 0)     \
	X(SLABS, "slabs", ACCESS_STREAM, SYNTAX_WORDS, 0, 0)             \
	X(MEMLIMIT, "cache_memlimit", ACCESS_STREAM, SYNTAX_WORDS, 0, 0) \
	X(SHUTDOWN, "shutdown", ACCESS_STREAM, SYNTAX_WORDS, 0, 0)       \
	X(QUIT, "quit", ACCESS_STREAM, SYNTAX_WORDS, 0, 0)

#define COMMAND_ENUMERATOR(enumerator, ...) COMMAND_##enumerator,
enum command {
	COMMANDS(COMMAND_ENUMERATOR) COMMAND_UNKNOWN,
};

struct command_row {
	struct span name;
	enum access access;
	enum syntax syntax;
	uint8_t fewest_words;
	uint8_t length_word; // counted from 1; 0 if no value follows the line
};

// COMMAND_UNKNOWN has a row too.
extern const struct command_row command_table[COMMAND_UNKNOWN + 1];

enum command command_find(struct span name);

static inline bool command_takes_many_keys(enum command command) {
	return command_table[command].syntax >= SYNTAX_KEYS;
}
