// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/command.h"

#include "common/base/clock.h"

// How long a lease lasts where the client chooses: the same as memlane's default for lease-get.
#define META_LEASE "N10"

static void put_field(struct buffer *output, struct span prefix, uint64_t number) {
	buffer_append(output, prefix);
	buffer_append_unsigned(output, number);
}

static void put_seconds(struct buffer *output, struct span prefix, uint32_t seconds) {
	put_field(output, prefix,
		  seconds <= RELATIVE_LIMIT_S ? seconds
					      : MIN(clock_wall_ms() / 1000 + seconds, INT32_MAX));
}

static void put_start(struct buffer *output, struct span word, const struct command *command) {
	buffer_append(output, word);
	buffer_append(output, command->key);
}

// A lease is given back by filling it with a value that has already expired, which ends the lease
// and stores nothing.
static void put_lifetime(struct buffer *output, struct span prefix, const struct command *command) {
	if (command->kind != COMMAND_RELEASE) {
		put_seconds(output, prefix, command->ttl_s);
		return;
	}
	buffer_append(output, prefix);
	buffer_append(output, SPAN("-1"));
}

static bool uses_lease(const struct command *command) {
	return command->kind == COMMAND_FILL || command->kind == COMMAND_RELEASE;
}

static void put_meta_store(struct buffer *output, const struct command *command) {
	put_start(output, SPAN("ms "), command);
	put_field(output, SPAN(" "), command->value.length);
	put_field(output, SPAN(" F"), command->flags);
	put_lifetime(output, SPAN(" T"), command);
	if (command->kind == COMMAND_ADD)
		buffer_append(output, SPAN(" ME"));
	if (uses_lease(command))
		put_field(output, SPAN(" C"), command->token);
}

static void put_text_store(struct buffer *output, const struct dialect *dialect,
			   const struct command *command) {
	bool as_cas = uses_lease(command) && !dialect->lease_get;
	if (as_cas) {
		put_start(output, SPAN("cas "), command);
	} else if (uses_lease(command)) {
		put_start(output, SPAN("lease-set "), command);
		put_field(output, SPAN(" "), command->token);
	} else {
		put_start(output, command->kind == COMMAND_ADD ? SPAN("add ") : SPAN("set "),
			  command);
	}
	put_field(output, SPAN(" "), command->flags);
	put_lifetime(output, SPAN(" "), command);
	put_field(output, SPAN(" "), command->value.length);
	if (as_cas)
		put_field(output, SPAN(" "), command->token);
}

// memcached is never sent `ms`: before 1.6.10 it refuses that line, and then runs the value as
// commands.
static void put_store(struct buffer *output, const struct dialect *dialect,
		      const struct command *command) {
	bool versioned = command->version != 0 && dialect->versions;
	if (uses_lease(command) ? !dialect->lease_get && dialect->versions : versioned)
		put_meta_store(output, command);
	else
		put_text_store(output, dialect, command);
	if (versioned)
		put_field(output, SPAN(" V"), command->version);
	buffer_append(output, SPAN("\r\n"));
	buffer_append(output, command->value);
}

// A peer without tombstones or hold-offs gets a plain delete, since the value must go in any case.
static void put_delete(struct buffer *output, const struct dialect *dialect,
		       const struct command *command) {
	if (command->version != 0 && dialect->versions) {
		put_start(output, SPAN("md "), command);
		put_field(output, SPAN(" V"), command->version);
		put_seconds(output, SPAN(" T"), command->ttl_s);
		return;
	}
	put_start(output, SPAN("delete "), command);
	if (command->holdoff_s != 0 && dialect->holdoff)
		put_seconds(output, SPAN(" "), command->holdoff_s);
}

static void put_meta_get(struct buffer *output, const struct command *command, bool has_versions) {
	put_start(output, SPAN("mg "), command);
	buffer_append(output, SPAN(" v f k"));
	if (command->details)
		buffer_append(output, has_versions ? SPAN(" t V") : SPAN(" t"));
}

void command_write_meta_get(struct buffer *output, const struct command *command,
			    bool has_versions) {
	put_meta_get(output, command, has_versions);
	buffer_append(output, SPAN("\r\n"));
}

// A meta lease is held as an empty item, which a plain `get` would report as a hit. So `mg` is used
// wherever the peer has it.
static void put_read(struct buffer *output, const struct dialect *dialect,
		     const struct command *command) {
	bool leases = command->kind == COMMAND_LEASE;
	if (leases ? dialect->lease_get : !dialect->meta) {
		put_start(output, leases ? SPAN("lease-get ") : SPAN("get "), command);
		return;
	}
	put_meta_get(output, command, dialect->versions);
	if (leases)
		buffer_append(output, SPAN(" c " META_LEASE));
}

bool command_is_supported(const struct dialect *dialect, const struct command *command) {
	// An old memcached that refuses the line would run the value as commands.
	if (command->flags > UINT32_MAX && !dialect->wide_flags)
		return false;
	switch (command->kind) {
	case COMMAND_GET:
		return dialect->meta || !command->details;
	case COMMAND_SET:
	case COMMAND_ADD:
		return (dialect->versions || command->version == 0) &&
		       (dialect->holdoff || !command->needs_holdoff);
	case COMMAND_PING:
	case COMMAND_DELETE:
		return true;
	default:
		return dialect->meta || dialect->lease_get;
	}
}

void command_write(struct buffer *output, const struct dialect *dialect,
		   const struct command *command) {
	switch (command->kind) {
	case COMMAND_PING:
		buffer_append(output, SPAN("version"));
		break;
	case COMMAND_FLUSH:
		buffer_append(output, SPAN("flush_all"));
		break;
	case COMMAND_GET:
	case COMMAND_LEASE:
		put_read(output, dialect, command);
		break;
	case COMMAND_DELETE:
		put_delete(output, dialect, command);
		break;
	default:
		put_store(output, dialect, command);
	}
	buffer_append(output, SPAN("\r\n"));
}

static enum memlane_status status_of(const struct parsed_reply *reply) {
	// A meta lease is held as an empty item. That and a stale value are misses to the caller.
	bool is_placeholder =
		reply->data.length == 0 && (reply->won_lease || reply->lease_is_taken);
	switch (reply->type) {
	case REPLY_META_VALUE:
		return is_placeholder || reply->is_stale ? MEMLANE_MISS : MEMLANE_OK;
	case REPLY_LVALUE:
	case REPLY_META_MISS:
	case REPLY_END:
	case REPLY_NOT_FOUND:
		return MEMLANE_MISS;
	case REPLY_NOT_STORED:
	case REPLY_EXISTS:
		return MEMLANE_REFUSED;
	case REPLY_SERVER_ERROR:
	case REPLY_CLIENT_ERROR:
		return MEMLANE_SERVER_ERROR;
	default:
		return MEMLANE_OK;
	}
}

static void translate(const struct parsed_reply *parsed, struct command_reply *reply) {
	reply->type = parsed->type;
	reply->answer = (struct answer){
		.status = status_of(parsed),
		.key = parsed->key,
		.value = parsed->data,
		.message = parsed->line,
		.flags = parsed->flags,
		.version = parsed->version,
		.ttl_s = parsed->ttl_s,
		.token = parsed->won_lease ? parsed->cas : 0,
		.has_stale = parsed->is_stale && parsed->data.length > 0,
	};
}

enum reply_progress command_read_any_reply(struct span *input, struct command_reply *reply) {
	struct parsed_reply parsed;
	enum reply_progress progress = reply_parse(input, &parsed);
	translate(&parsed, reply);
	return progress;
}

static bool can_answer(const struct parsed_reply *reply, const struct command *command) {
	bool reads = command->kind == COMMAND_GET || command->kind == COMMAND_LEASE;
	switch (reply->type) {
	case REPLY_VALUE:
	case REPLY_LVALUE:
	case REPLY_META_VALUE:
		return reads && span_equal(reply->key, command->key);
	case REPLY_META_MISS:
		// Before 1.6.18, memcached does not name the key in EN.
		return reads && (reply->key.length == 0 || span_equal(reply->key, command->key));
	case REPLY_END:
		return reads;
	case REPLY_VERSION:
		return command->kind == COMMAND_PING;
	case REPLY_NOOP:
		return false;
	case REPLY_STORED:
		// It would pass for the delivery of a delete that may not have run.
		return !reads && command->kind != COMMAND_PING && command->kind != COMMAND_DELETE;
	case REPLY_DELETED:
		return command->kind == COMMAND_DELETE || command->kind == COMMAND_RELEASE;
	case REPLY_SERVER_ERROR:
	case REPLY_CLIENT_ERROR:
		return true;
	default:
		return !reads && command->kind != COMMAND_PING;
	}
}

enum reply_progress command_read_reply(const struct command *command, struct span *input,
				       struct command_reply *reply) {
	struct span rest = *input;
	struct parsed_reply parsed;
	enum reply_progress progress = reply_parse_single(&rest, &parsed);
	if (progress != REPLY_COMPLETE)
		return progress;
	if (!can_answer(&parsed, command))
		return REPLY_MALFORMED;
	translate(&parsed, reply);
	*input = rest;
	return REPLY_COMPLETE;
}
