// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Commands, in each dialect.

#include "libmemlane/transport/wire.h"

#include "common/base/clock.h"

// The protocol reads a larger number of seconds as a date.
#define RELATIVE_LIMIT_S (30 * 24 * 3600)
// How long a lease lasts where the client chooses: the same as memlane's default for lease-get.
#define META_LEASE "N10"

static void put_field(struct buffer *output, struct span lead, uint64_t number) {
	buffer_append(output, lead);
	buffer_append_unsigned(output, number);
}

static void put_seconds(struct buffer *output, struct span lead, uint32_t seconds) {
	put_field(output, lead,
		  seconds <= RELATIVE_LIMIT_S ? seconds
					      : MIN(clock_wall_ms() / 1000 + seconds, INT32_MAX));
}

static void put_start(struct buffer *output, struct span word, const struct command *command) {
	buffer_append(output, word);
	buffer_append(output, command->key);
}

// A fill that has expired already ends the lease and leaves nothing.
static void put_lifetime(struct buffer *output, struct span lead, const struct command *command) {
	if (command->kind != COMMAND_RELEASE) {
		put_seconds(output, lead, command->ttl_s);
		return;
	}
	buffer_append(output, lead);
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

// memcached gets no ms: before 1.6.10 it refuses that line, and runs the value as commands.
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

// Where a hold-off or a tombstone cannot be had, the value must still go.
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

void wire_write_meta_get(struct buffer *output, const struct command *command, bool has_versions) {
	put_meta_get(output, command, has_versions);
	buffer_append(output, SPAN("\r\n"));
}

// A plain get would show the empty stand-in of a meta lease as a hit, so mg comes first.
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

bool wire_supports(const struct dialect *dialect, const struct command *command) {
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

void wire_write(struct buffer *output, const struct dialect *dialect,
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
