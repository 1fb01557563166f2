// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One command to one server: how each dialect writes it, and what its reply means. Nothing here
// knows of sockets.

#pragma once

#include "common/base/buffer.h"
#include "common/proto/reply_parser.h"
#include "libmemlane/topology/topology.h"

#include <sys/queue.h>

// The protocol reads a larger number of seconds as a date.
#define RELATIVE_LIMIT_S (30U * 24 * 3600)

// Two causes of failure that the memlane command recognises in a result's message.
#define FAULT_SILENT "no answer over TCP within tcp-timeout-ms"
#define FAULT_MALFORMED "its reply is not memcached's"

enum command_kind {
	// These may be sent again after a connection breaks, since running one twice does no harm.
	COMMAND_PING,
	COMMAND_GET,
	COMMAND_DELETE,
	// These may not, except for a set with a version.
	COMMAND_FLUSH,
	COMMAND_LEASE,
	COMMAND_SET,
	COMMAND_ADD,
	COMMAND_FILL,
	COMMAND_RELEASE, // gives a lease back unused
};

// The outcome of a command: the server's reply, or the transport's reason for having none. Its
// spans last until the command's `done` returns.
struct answer {
	enum memlane_status status;
	struct span key, value, message;
	uint64_t flags, version;
	uint32_t ttl_s;
	uint64_t token; // with a lease's miss: the lease, or 0 if another client holds it
	bool has_stale; // with a lease's miss: `value` is the one that was deleted
};

struct command;
typedef void command_done(struct command *command, const struct answer *answer);

struct command {
	TAILQ_ENTRY(command) link;
	enum command_kind kind;
	struct span key, value;
	uint64_t flags, version, token;
	uint32_t ttl_s, holdoff_s;
	uint64_t send_by_ms; // if it has not left by then, it is MEMLANE_TIMED_OUT; 0 for any time
	bool details; // get: ask for the TTL and the version
	bool needs_holdoff; // add: unsafe on a server without hold-offs
	bool over_udp;
	command_done *done; // called exactly once, and never from inside server_submit()

	// The transport writes these.
	bool retried; // it has been sent on two connections
	bool alone; // UDP: it needs a request of its own
	bool as_meta; // UDP: it needs mg, not get
};

TAILQ_HEAD(command_list, command);

static inline bool command_may_repeat(const struct command *command) {
	return command->kind <= COMMAND_DELETE ||
	       (command->kind == COMMAND_SET && command->version != 0);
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

bool command_is_supported(const struct dialect *dialect, const struct command *command);
void command_write(struct buffer *output, const struct dialect *dialect,
		   const struct command *command);

// The line that reads one key, and names it in the reply.
void command_write_meta_get(struct buffer *output, const struct command *command,
			    bool has_versions);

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
