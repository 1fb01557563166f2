// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/abi.h"

#include "common/base/buffer.h"

#define KNOWN_OPTIONS (2 * MEMLANE_DIRECT - 1)
// memcached's own ceiling for -I.
#define VALUE_CEILING_BYTES GIBIBYTE

bool sized_import(void *ours, size_t our_size, const void *theirs) {
	memset(ours, 0, our_size);
	if (theirs == NULL)
		return true;
	size_t their_size = *(const size_t *)theirs;
	memcpy(ours, theirs, MIN(our_size, their_size));
	for (size_t i = our_size; i < their_size; i++)
		if (((const char *)theirs)[i] != 0)
			return false;
	return their_size >= sizeof(size_t);
}

bool memlane_key_is_valid(const char *key, size_t key_length) {
	if (key == NULL || key_length == 0 || key_length > MEMLANE_KEY_LIMIT_BYTES)
		return false;
	bool valid = true;
	for (size_t i = 0; i < key_length; i++)
		valid &= (unsigned char)key[i] > ' ' && key[i] != '\x7f';
	return valid;
}

bool request_import(struct memlane_request *ours, const struct memlane_request *theirs,
		    bool checks_key) {
	if (!sized_import(ours, sizeof(*ours), theirs) || (unsigned)ours->verb > MEMLANE_FLUSH ||
	    (ours->options & ~KNOWN_OPTIONS) != 0)
		return false;
	if (ours->verb != MEMLANE_SET && ours->verb != MEMLANE_ADD)
		ours->value_length = 0;
	if (ours->verb == MEMLANE_FLUSH) {
		ours->key_length = 0;
		return ours->server != NULL;
	}
	if (ours->key != NULL && ours->key_length == 0)
		ours->key_length = strnlen(ours->key, MEMLANE_KEY_LIMIT_BYTES + 1);
	return (!checks_key || memlane_key_is_valid(ours->key, ours->key_length)) &&
	       ours->value_length <= (ours->value != NULL ? VALUE_CEILING_BYTES : 0);
}

void error_export(struct memlane_error *theirs, const struct error *ours) {
	if (theirs == NULL)
		return;
	struct buffer text = buffer_fixed(theirs->text, sizeof(theirs->text) - 1);
	buffer_append_escaped(&text, span_of(ours->text));
	theirs->text[text.length] = '\0';
}

const char *memlane_status_name(enum memlane_status status) {
	static const char *const names[] = {
		[MEMLANE_OK] = "ok",
		[MEMLANE_MISS] = "miss",
		[MEMLANE_LOST] = "lost",
		[MEMLANE_REFUSED] = "refused",
		[MEMLANE_QUEUED] = "queued",
		[MEMLANE_UNAVAILABLE] = "unavailable",
		[MEMLANE_TIMED_OUT] = "timed out",
		[MEMLANE_SERVER_ERROR] = "server error",
		[MEMLANE_UNSUPPORTED] = "unsupported",
		[MEMLANE_CALLBACK_FAILED] = "callback failed",
		[MEMLANE_INVALID] = "invalid",
		[MEMLANE_NO_MEMORY] = "no memory",
		[MEMLANE_PENDING] = "pending",
	};
	return (size_t)status < ARRAY_LENGTH(names) ? names[status] : "unknown";
}

const char *memlane_version(void) {
	return MEMLANE_VERSION;
}
