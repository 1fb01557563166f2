// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One command to one server: how each dialect writes it, and what its reply means. Nothing here
// knows of sockets.

#pragma once

#include "common/base/buffer.h"
#include "common/proto/reply_parser.h"
#include "common/store/bounds.h"
#include "libmemlane/topology/topology.h"

#include <sys/queue.h>

// Two causes of failure that the memlane command recognises in a result's message.
#define FAULT_SILENT "no answer over TCP within tcp-timeout-ms"
#define FAULT_MALFORMED "its reply is not memcached's"

// How long a lease lasts where the client chooses: the same as memlane's default for lease-get.
#define META_LEASE_S 10

enum command_kind {
	// These may be sent again after a connection breaks, since running one twice does no harm.
	COMMAND_PING,
	COMMAND_GET,
	COMMAND_TOUCH,
	COMMAND_GAT,
	COMMAND_DELETE,
	// These may not, except for a set with a version.
	COMMAND_FLUSH,
	COMMAND_FLUSH_PREFIX,
	COMMAND_LEASE,
	COMMAND_INCR,
	COMMAND_DECR,
	COMMAND_META,
	// These have a value.
	COMMAND_SET,
	COMMAND_ADD,
	COMMAND_CAS,
	COMMAND_REPLACE,
	COMMAND_APPEND,
	COMMAND_PREPEND,
	COMMAND_FILL,
	COMMAND_RELEASE, // gives a lease back unused
};

// The outcome of a command: the server's reply, or the transport's reason for having none. Its
// spans last until the command's `done` returns.
struct answer {
	enum memlane_status status;
	struct span key, value, message;
	uint64_t flags, version, number;
	uint64_t cas; // or with `won_lease`, the lease's token
	uint32_t ttl_s;
	bool is_reply; // `message` is the server's own line
	bool has_value; // if the status is a miss, `value` is stale or stands for a lease
	bool is_stale, won_lease, lease_is_taken;
};

struct command;
typedef void command_done(struct command *command, const struct answer *answer);

struct command {
	TAILQ_ENTRY(command) link;
	enum command_kind kind;
	struct span key, value;
	struct span meta; // COMMAND_META: the command's name, and then its flags
	uint64_t flags, version, delta;
	uint64_t token; // of a lease, or the CAS to compare, or flush_prefix's cursor
	uint32_t ttl_s, holdoff_s;
	uint64_t send_by_ms; // if it has not left by then, it is MEMLANE_TIMED_OUT; 0 for any time
	bool is_exptime; // `ttl_s` is sent as it is
	bool is_late; // nobody waits for it, so it does not wait for the server to be current
	bool is_direct; // the same, for a request that names its server, and the transport's own
	bool keeps_order; // it must not overtake a command that was submitted before it
	bool details; // get: ask for the TTL and the version
	bool with_cas; // get, or a command with a value: ask for the CAS
	bool as_stored; // get, gat: whatever the key holds is a hit
	bool needs_holdoff; // add: unsafe on a server without hold-offs
	bool over_udp;
	// For a read whose caller limits the memory of values; else NULL. If this says no when the
	// command is about to go over TCP, it ends in MEMLANE_NO_MEMORY.
	bool (*has_space)(const struct command *command);
	command_done *done; // called exactly once, and never from inside server_submit()

	// The transport writes these.
	bool is_sent; // on a connection, which will match a reply to its kind
	bool retried; // it has been sent on two connections
	bool alone; // UDP: it needs a request of its own
	bool as_meta; // UDP: it needs mg, not get
};

TAILQ_HEAD(command_list, command);

static inline bool command_may_repeat(const struct command *command) {
	return command->kind <= COMMAND_DELETE ||
	       (command->kind == COMMAND_SET && command->version != 0);
}

static inline bool command_has_value(const struct command *command) {
	return command->kind >= COMMAND_SET || span_starts_with(command->meta, SPAN("ms"));
}

static inline bool command_is_overdue(const struct command *command, uint64_t now_ms) {
	return command->send_by_ms != 0 && now_ms >= command->send_by_ms;
}

// NULL if the list is empty.
static inline struct command *command_pop(struct command_list *commands) {
	struct command *command = TAILQ_FIRST(commands);
	if (command != NULL)
		TAILQ_REMOVE(commands, command, link);
	return command;
}

// command_write.c has these three.
bool command_is_supported(const struct dialect *dialect, const struct command *command);
void command_write(struct buffer *output, const struct dialect *dialect,
		   const struct command *command);
// The line that reads one key, and names it in the reply.
void command_write_meta_get(struct buffer *output, const struct command *command,
			    bool has_versions);

// And command_read.c the rest.
struct command_reply {
	enum reply_type type;
	struct answer answer;
};

// As reply_parse(), with the reply translated into an answer.
enum reply_progress command_read_any_reply(struct span *input, struct command_reply *reply);

// The same for all that a TCP connection sends for `command`. A reply that cannot be the answer to
// that command is malformed.
enum reply_progress command_read_reply(const struct command *command, struct span *input,
				       struct command_reply *reply);

// Completes the answer to a command that reads, once it is known which command that is.
void command_adjust_answer(const struct command *command, struct answer *answer);

// Whether the peer may have taken the command's value for further commands.
bool command_broke_stream(const struct command *command, const struct command_reply *reply);
