// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every command of the text and meta protocols, declared once.
//
// To add a command, add its row to COMMANDS, and write the handler that the row names beside the
// others in control/protocol/text_commands.c (or meta_commands.c). Nothing compiles until both are
// there. If it may come by UDP, an lcore hands it to the control plane, unless answer_request() has
// a case for it.

#pragma once

#include "common/base/span.h"

// What a command may do, which decides whether it may come by UDP.
enum access {
	ACCESS_READ, // it changes nothing
	ACCESS_LEASE, // a read that may grant a lease, which only the control plane can do
	ACCESS_WRITE, // refused over UDP unless --udp-writes is given
	ACCESS_STREAM, // always refused over UDP
};

// The words that follow a command's name.
enum syntax {
	SYNTAX_WORDS, // no key
	SYNTAX_KEY, // KEY ...
	SYNTAX_KEYS, // KEY KEY ...
	SYNTAX_TIMED_KEYS, // EXPTIME KEY KEY ...
};

struct command_row {
	struct span name;
	enum access access;
	enum syntax syntax;
	uint8_t fewest_words; // after the name
	uint8_t length_word; // the one of those, from 1, that gives the length of a value; or 0
	bool takes_noreply;
};

// X(enumerator, handler, and the fields of struct command_row). A name is searched for from the
// top, so the busiest commands come first.
#define COMMANDS(X)                                                                               \
	X(GET, text_get, "get", ACCESS_READ, SYNTAX_KEYS, 1, 0, false)                            \
	X(SET, text_store, "set", ACCESS_WRITE, SYNTAX_KEY, 4, 4, true)                           \
	X(GETS, text_get, "gets", ACCESS_READ, SYNTAX_KEYS, 1, 0, false)                          \
	X(META_GET, meta_get, "mg", ACCESS_LEASE, SYNTAX_KEY, 1, 0, false)                        \
	X(META_SET, meta_set, "ms", ACCESS_WRITE, SYNTAX_KEY, 2, 2, false)                        \
	X(LEASE_GET, text_lease_get, "lease-get", ACCESS_LEASE, SYNTAX_KEY, 1, 0, false)          \
	X(LEASE_SET, text_store, "lease-set", ACCESS_WRITE, SYNTAX_KEY, 5, 5, true)               \
	X(DELETE, text_delete, "delete", ACCESS_WRITE, SYNTAX_KEY, 1, 0, true)                    \
	X(META_DELETE, meta_delete, "md", ACCESS_WRITE, SYNTAX_KEY, 1, 0, false)                  \
	X(META_NOOP, meta_noop, "mn", ACCESS_READ, SYNTAX_WORDS, 0, 0, false)                     \
	X(META_ARITHMETIC, meta_arithmetic, "ma", ACCESS_WRITE, SYNTAX_KEY, 1, 0, false)          \
	X(ADD, text_store, "add", ACCESS_WRITE, SYNTAX_KEY, 4, 4, true)                           \
	X(CAS, text_store, "cas", ACCESS_WRITE, SYNTAX_KEY, 5, 4, true)                           \
	X(INCR, text_incr_decr, "incr", ACCESS_WRITE, SYNTAX_KEY, 2, 0, true)                     \
	X(DECR, text_incr_decr, "decr", ACCESS_WRITE, SYNTAX_KEY, 2, 0, true)                     \
	X(TOUCH, text_touch, "touch", ACCESS_WRITE, SYNTAX_KEY, 2, 0, true)                       \
	X(GAT, text_get, "gat", ACCESS_WRITE, SYNTAX_TIMED_KEYS, 2, 0, false)                     \
	X(GATS, text_get, "gats", ACCESS_WRITE, SYNTAX_TIMED_KEYS, 2, 0, false)                   \
	X(REPLACE, text_store, "replace", ACCESS_WRITE, SYNTAX_KEY, 4, 4, true)                   \
	X(APPEND, text_store, "append", ACCESS_WRITE, SYNTAX_KEY, 4, 4, true)                     \
	X(PREPEND, text_store, "prepend", ACCESS_WRITE, SYNTAX_KEY, 4, 4, true)                   \
	X(METAGET, text_answer, "metaget", ACCESS_READ, SYNTAX_KEY, 1, 0, false)                  \
	X(VERSION, text_answer, "version", ACCESS_READ, SYNTAX_WORDS, 0, 0, false)                \
	X(FLUSH_ALL, text_flush_all, "flush_all", ACCESS_WRITE, SYNTAX_WORDS, 0, 0, true)         \
	X(FLUSH_PREFIX, text_flush_prefix, "flush_prefix", ACCESS_WRITE, SYNTAX_KEY, 1, 0, false) \
	X(META_DEBUG, meta_debug, "me", ACCESS_STREAM, SYNTAX_KEY, 1, 0, false)                   \
	X(STATS, text_stats, "stats", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, false)                   \
	X(LRU_CRAWLER, text_lru_crawler, "lru_crawler", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, true)  \
	X(WATCH, text_watch, "watch", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, false)                   \
	X(VERBOSITY, text_verbosity, "verbosity", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, true)        \
	X(SLABS, text_slabs, "slabs", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, true)                    \
	X(MEMLIMIT, text_memlimit, "cache_memlimit", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, true)     \
	X(SHUTDOWN, text_shutdown, "shutdown", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, true)           \
	X(REFRESH_CERTS, text_refresh_certs, "refresh_certs", ACCESS_STREAM, SYNTAX_WORDS, 0, 0,  \
	  false)                                                                                  \
	X(QUIT, text_quit, "quit", ACCESS_STREAM, SYNTAX_WORDS, 0, 0, true)

#define COMMAND_ENUMERATOR(enumerator, ...) COMMAND_##enumerator,
enum command {
	COMMANDS(COMMAND_ENUMERATOR) COMMAND_UNKNOWN,
};
