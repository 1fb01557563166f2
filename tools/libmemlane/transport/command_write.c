// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/command.h"

#include "common/base/clock.h"
#include "libmemlane/abi.h"

#include <resolv.h>

// Each command's name in the text protocol, and its mode where `ms` or `ma` can stand for it.
static const struct {
	const char *name;
	const char *mode;
} spellings[COMMAND_RELEASE + 1] = {
	[COMMAND_TOUCH] = {"touch ", ""},        [COMMAND_INCR] = {"incr ", " MI"},
	[COMMAND_DECR] = {"decr ", " MD"},       [COMMAND_SET] = {"set ", ""},
	[COMMAND_ADD] = {"add ", " ME"},         [COMMAND_CAS] = {"cas ", ""},
	[COMMAND_REPLACE] = {"replace ", " MR"}, [COMMAND_APPEND] = {"append ", " MA"},
	[COMMAND_PREPEND] = {"prepend ", " MP"}, [COMMAND_FILL] = {"cas ", ""},
	[COMMAND_RELEASE] = {"cas ", ""},
};

static void put_field(struct buffer *output, struct span prefix, uint64_t number) {
	buffer_append(output, prefix);
	buffer_append_unsigned(output, number);
}

static void put_seconds(struct buffer *output, struct span prefix, uint32_t seconds) {
	put_field(output, prefix,
		  seconds <= EXPTIME_RELATIVE_LIMIT_S
			  ? seconds
			  : MIN(clock_wall_ms() / 1000 + seconds, INT32_MAX));
}

static void put_start(struct buffer *output, struct span word, const struct command *command) {
	buffer_append(output, word);
	buffer_append(output, command->key);
}

// `name` has two letters. `ms` has the value's length between its key and its flags.
static void put_meta_start(struct buffer *output, const char *name, const struct command *command) {
	char base64[MEMLANE_KEY_LIMIT_BYTES + 1];
	bool is_encoded = key_needs_base64(command->key);
	if (is_encoded)
		b64_ntop((const unsigned char *)command->key.data, command->key.length, base64,
			 sizeof(base64));
	buffer_append(output, (struct span){(char[]){name[0], name[1], ' '}, 3});
	buffer_append(output, is_encoded ? span_of(base64) : command->key);
	if (command_has_value(command))
		put_field(output, SPAN(" "), command->value.length);
	if (is_encoded)
		buffer_append(output, SPAN(" b"));
}

// A lease is given back by filling it with a value that has already expired, which ends the lease
// and stores nothing.
static void put_lifetime(struct buffer *output, struct span prefix, const struct command *command) {
	if (command->kind == COMMAND_RELEASE ||
	    (command->is_exptime && command->ttl_s > INT32_MAX)) {
		buffer_append(output, prefix);
		buffer_append(output, SPAN("-1"));
	} else if (command->is_exptime) {
		put_field(output, prefix, command->ttl_s);
	} else {
		put_seconds(output, prefix, command->ttl_s);
	}
}

static bool uses_lease(const struct command *command) {
	return command->kind == COMMAND_FILL || command->kind == COMMAND_RELEASE;
}

static bool has_token(const struct command *command) {
	return uses_lease(command) || command->kind == COMMAND_CAS;
}

// A lease is taken and filled in the same protocol, since only then is its token of the same kind.
static bool leases_by_text(const struct dialect *dialect, const struct command *command) {
	return dialect->lease_get && !key_needs_base64(command->key);
}

static void put_meta_store(struct buffer *output, const struct command *command) {
	put_meta_start(output, "ms", command);
	put_field(output, SPAN(" F"), command->flags);
	put_lifetime(output, SPAN(" T"), command);
	buffer_append(output, span_of(spellings[command->kind].mode));
	if (has_token(command))
		put_field(output, SPAN(" C"), command->token);
	if (command->with_cas)
		buffer_append(output, SPAN(" c"));
}

static void put_text_store(struct buffer *output, const struct dialect *dialect,
			   const struct command *command) {
	bool as_lease_set = uses_lease(command) && dialect->lease_get;
	put_start(output,
		  as_lease_set ? SPAN("lease-set ") : span_of(spellings[command->kind].name),
		  command);
	if (as_lease_set)
		put_field(output, SPAN(" "), command->token);
	put_field(output, SPAN(" "), command->flags);
	put_lifetime(output, SPAN(" "), command);
	put_field(output, SPAN(" "), command->value.length);
	if (has_token(command) && !as_lease_set)
		put_field(output, SPAN(" "), command->token);
}

// `ms` is sent only where it is needed, since not every peer has it.
static bool stores_by_meta(const struct dialect *dialect, const struct command *command) {
	if (key_needs_base64(command->key))
		return true;
	if (uses_lease(command))
		return !dialect->lease_get && dialect->versions;
	return (command->version != 0 && dialect->versions) || (command->with_cas && dialect->meta);
}

static void put_store(struct buffer *output, const struct dialect *dialect,
		      const struct command *command) {
	if (stores_by_meta(dialect, command))
		put_meta_store(output, command);
	else
		put_text_store(output, dialect, command);
	if (command->version != 0 && dialect->versions)
		put_field(output, SPAN(" V"), command->version);
}

// A peer without tombstones or hold-offs gets a plain delete, since the value must go in any case.
static void put_delete(struct buffer *output, const struct dialect *dialect,
		       const struct command *command) {
	if (command->version != 0 && dialect->versions) {
		put_meta_start(output, "md", command);
		put_field(output, SPAN(" V"), command->version);
		put_lifetime(output, SPAN(" T"), command);
	} else if (key_needs_base64(command->key)) {
		put_meta_start(output, "md", command);
	} else {
		put_start(output, SPAN("delete "), command);
		if (command->holdoff_s != 0 && dialect->holdoff)
			put_seconds(output, SPAN(" "), command->holdoff_s);
		// memcached would not answer a line that ends in this word, even where it is the
		// key.
		else if (dialect->meta && span_equal(command->key, SPAN("noreply")))
			buffer_append(output, SPAN(" 0"));
	}
}

// A key in base64 is not asked back. memcached 1.6.18 gives it unencoded, line feeds and all, for
// an item that an append or a lease has made.
static void put_meta_get(struct buffer *output, const struct command *command, bool has_versions) {
	put_meta_start(output, "mg", command);
	buffer_append(output, key_needs_base64(command->key) ? SPAN(" v f") : SPAN(" v f k"));
	if (command->with_cas || command->kind != COMMAND_GET)
		buffer_append(output, SPAN(" c"));
	if (command->details)
		buffer_append(output, has_versions ? SPAN(" t V") : SPAN(" t"));
}

void command_write_meta_get(struct buffer *output, const struct command *command,
			    bool has_versions) {
	put_meta_get(output, command, has_versions);
	buffer_append(output, SPAN("\r\n"));
}

// A meta lease is held as an empty item, which a plain `get` would report as a hit. So `mg` is used
// wherever the peer has it, unless the caller wants just that.
static void put_get(struct buffer *output, const struct dialect *dialect,
		    const struct command *command) {
	if (command->details || key_needs_base64(command->key) ||
	    (dialect->meta && !command->as_stored))
		put_meta_get(output, command, dialect->versions);
	else
		put_start(output, command->with_cas ? SPAN("gets ") : SPAN("get "), command);
}

static void put_lease(struct buffer *output, const struct dialect *dialect,
		      const struct command *command) {
	if (leases_by_text(dialect, command)) {
		put_start(output, SPAN("lease-get "), command);
		return;
	}
	put_meta_get(output, command, dialect->versions);
	put_field(output, SPAN(" N"), META_LEASE_S);
	buffer_append(output, SPAN(" t"));
}

// As in put_get(), memcached's `gats` would report a lease as a hit.
static void put_touch(struct buffer *output, const struct dialect *dialect,
		      const struct command *command) {
	bool may_meet_lease = command->kind == COMMAND_GAT && !command->as_stored &&
			      dialect->meta && !dialect->lease_get;
	if (may_meet_lease || key_needs_base64(command->key)) {
		if (command->kind == COMMAND_GAT)
			put_meta_get(output, command, false);
		else
			put_meta_start(output, "mg", command);
		put_lifetime(output, SPAN(" T"), command);
	} else if (command->kind == COMMAND_GAT) {
		put_lifetime(output, SPAN("gats "), command);
		put_start(output, SPAN(" "), command);
	} else {
		put_start(output, span_of(spellings[command->kind].name), command);
		put_lifetime(output, SPAN(" "), command);
	}
}

static void put_incr_decr(struct buffer *output, const struct command *command) {
	if (key_needs_base64(command->key)) {
		put_meta_start(output, "ma", command);
		buffer_append(output, span_of(spellings[command->kind].mode));
		put_field(output, SPAN(" v D"), command->delta);
	} else {
		put_start(output, span_of(spellings[command->kind].name), command);
		put_field(output, SPAN(" "), command->delta);
	}
}

bool command_is_supported(const struct dialect *dialect, const struct command *command) {
	// An old memcached that refuses the line would run the value as commands.
	if (command->flags > UINT32_MAX && !dialect->wide_flags)
		return false;
	if (command->kind == COMMAND_META || command->details || key_needs_base64(command->key))
		return dialect->meta;
	if (command->kind == COMMAND_FLUSH || command->kind == COMMAND_FLUSH_PREFIX ||
	    command->kind == COMMAND_LEASE || uses_lease(command))
		return dialect->meta || dialect->lease_get;
	return !command_has_value(command) || ((dialect->versions || command->version == 0) &&
					       (dialect->holdoff || !command->needs_holdoff));
}

static void put_line(struct buffer *output, const struct dialect *dialect,
		     const struct command *command) {
	switch (command->kind) {
	case COMMAND_PING:
		return buffer_append(output, SPAN("version"));
	case COMMAND_FLUSH:
		buffer_append(output, SPAN("flush_all"));
		if (command->ttl_s != 0)
			put_lifetime(output, SPAN(" "), command);
		return;
	case COMMAND_FLUSH_PREFIX:
		// Even a cursor of 0 is sent. A server that lacks the command would close the
		// connection if the line ended in a prefix such as "HTTP/".
		put_start(output, SPAN("flush_prefix "), command);
		return put_field(output, SPAN(" "), command->token);
	case COMMAND_GET:
		return put_get(output, dialect, command);
	case COMMAND_LEASE:
		return put_lease(output, dialect, command);
	case COMMAND_TOUCH:
	case COMMAND_GAT:
		return put_touch(output, dialect, command);
	case COMMAND_DELETE:
		return put_delete(output, dialect, command);
	case COMMAND_INCR:
	case COMMAND_DECR:
		return put_incr_decr(output, command);
	case COMMAND_META:
		put_meta_start(output, command->meta.data, command);
		return buffer_append(output, span_skip(command->meta, strlen("mg")));
	default:
		return put_store(output, dialect, command);
	}
}

void command_write(struct buffer *output, const struct dialect *dialect,
		   const struct command *command) {
	put_line(output, dialect, command);
	buffer_append(output, SPAN("\r\n"));
	if (!command_has_value(command))
		return;
	buffer_append(output, command->value);
	buffer_append(output, SPAN("\r\n"));
}
