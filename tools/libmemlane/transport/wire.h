// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One command to one server, and its bytes in both directions. Nothing here knows of sockets.

#pragma once

#include "common/base/buffer.h"
#include "libmemlane/topology/dialect.h"

#include <memlane.h>
#include <sys/queue.h>

enum command_kind {
	// These may be sent twice.
	COMMAND_PING,
	COMMAND_GET,
	COMMAND_DELETE,
	// These may not, if they carry no version.
	COMMAND_FLUSH,
	COMMAND_LEASE,
	COMMAND_SET,
	COMMAND_ADD,
	COMMAND_FILL,
	COMMAND_RELEASE, // gives a lease back unused
};

// Its spans last until the command's `done` returns.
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
	// The transport's own.
	bool retried, alone, as_meta;
};

TAILQ_HEAD(command_list, command);

static inline bool command_may_repeat(const struct command *command) {
	return command->kind <= COMMAND_DELETE ||
	       (command->kind == COMMAND_SET && command->version != 0);
}

static inline bool command_is_overdue(const struct command *command, uint64_t now_ms) {
	return command->send_by_ms != 0 && now_ms >= command->send_by_ms;
}

bool wire_supports(const struct dialect *dialect, const struct command *command);
void wire_write(struct buffer *output, const struct dialect *dialect,
		const struct command *command);

// The line that reads one key, and names it in the reply.
void wire_write_meta_get(struct buffer *output, const struct command *command, bool has_versions);

// The first word of a reply, as far as it matters to us.
enum reply_word {
	REPLY_VALUE, // VALUE and LVALUE: an END is to follow
	REPLY_END,
	REPLY_META, // VA and EN
	REPLY_NOOP,
	REPLY_WRITTEN, // how a write went
	REPLY_VERSION,
	REPLY_SERVER_ERROR,
	REPLY_OUT_OF_STEP, // after ERROR or CLIENT_ERROR, a value may be taken for commands
};

struct reply {
	enum reply_word word;
	struct answer answer;
};

enum reply_progress {
	REPLY_READ,
	REPLY_INCOMPLETE,
	REPLY_MALFORMED,
};

// Takes one reply, with its data, from the front of `input`. It moves `input` only on REPLY_READ.
enum reply_progress reply_read(struct span *input, struct reply *reply);

// The same for all that a stream sends for the command. A reply that cannot be its own is
// malformed.
enum reply_progress reply_read_for(const struct command *command, struct span *input,
				   struct reply *reply);
