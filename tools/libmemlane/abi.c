// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/abi.h"

#include "common/base/buffer.h"

#define KNOWN_OPTIONS (2 * MEMLANE_EXPTIME - 1)
// memcached's own ceiling for -I.
#define VALUE_CEILING_BYTES GIBIBYTE
// The limit on a key's length applies to its base64.
#define BASE64_KEY_LIMIT_BYTES (MEMLANE_KEY_LIMIT_BYTES / 4 * 3)
#define META_LIMIT_BYTES 512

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

static bool key_is_allowed(const struct memlane_request *request, bool checks_key) {
	struct span key = {request->key, request->key_length};
	if (checks_key && !(request->options & MEMLANE_ANY_KEY))
		return memlane_key_is_valid(key.data, key.length);
	return key.data != NULL && key.length > 0 &&
	       (key.length <= BASE64_KEY_LIMIT_BYTES ||
		(key.length <= MEMLANE_KEY_LIMIT_BYTES && !key_needs_base64(key)));
}

// A quiet command could go unanswered, and every later reply would then be another command's.
static bool meta_is_allowed(const char *meta) {
	return meta != NULL && meta[0] == 'm' && meta[1] != '\0' &&
	       strchr("gsdae", meta[1]) != NULL && (meta[2] == '\0' || meta[2] == ' ') &&
	       strnlen(meta, META_LIMIT_BYTES) < META_LIMIT_BYTES && strchr(meta, '\n') == NULL &&
	       strstr(meta, " q") == NULL && strstr(meta, " b") == NULL;
}

// memcached may echo such a key as it is, and its line feeds would pass for the ends of replies.
static bool echoes_base64_key(const struct memlane_request *request) {
	return request->verb == MEMLANE_META && request->key != NULL &&
	       (request->meta[1] == 'e' || strstr(request->meta, " k") != NULL) &&
	       key_needs_base64((struct span){request->key, request->key_length});
}

static bool has_value(const struct memlane_request *request) {
	enum memlane_verb verb = request->verb;
	return verb == MEMLANE_SET || verb == MEMLANE_ADD || verb == MEMLANE_FILL ||
	       (verb >= MEMLANE_CAS && verb <= MEMLANE_PREPEND) ||
	       (verb == MEMLANE_META && request->meta[1] == 's');
}

bool request_import(struct memlane_request *ours, const struct memlane_request *theirs,
		    bool checks_key) {
	if (!sized_import(ours, sizeof(*ours), theirs) ||
	    (unsigned)ours->verb > MEMLANE_FLUSH_PREFIX || (ours->options & ~KNOWN_OPTIONS) != 0 ||
	    (ours->verb == MEMLANE_META && !meta_is_allowed(ours->meta)))
		return false;
	if (ours->verb != MEMLANE_META)
		ours->meta = NULL;
	if (!has_value(ours))
		ours->value_length = 0;
	if (ours->verb == MEMLANE_FLUSH || ours->verb == MEMLANE_FLUSH_ALL) {
		ours->key_length = 0;
		return (ours->server != NULL) == (ours->verb == MEMLANE_FLUSH);
	}
	if (ours->key != NULL && ours->key_length == 0)
		ours->key_length = strnlen(ours->key, MEMLANE_KEY_LIMIT_BYTES + 1);
	// A prefix cannot be sent in base64.
	if (ours->verb == MEMLANE_FLUSH_PREFIX)
		return ours->server != NULL && ours->key != NULL &&
		       key_is_allowed(ours, checks_key) &&
		       !key_needs_base64((struct span){ours->key, ours->key_length});
	bool needs_lease = ours->verb == MEMLANE_FILL || ours->verb == MEMLANE_RELEASE;
	return key_is_allowed(ours, checks_key) && !echoes_base64_key(ours) &&
	       (ours->lease_server != NULL || !needs_lease) &&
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
		[MEMLANE_NOT_NUMERIC] = "not numeric",
	};
	return (size_t)status < ARRAY_LENGTH(names) ? names[status] : "unknown";
}

const char *memlane_version(void) {
	return MEMLANE_VERSION;
}
