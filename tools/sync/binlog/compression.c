// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/compression.h"

#include <zlib.h>
#include <zstd.h>

// Deflate cannot do better, so a longer plain length is damage, and gets no memory.
#define COMPRESSION_RATIO_LIMIT 1032
#define LENGTH_OFFSET 9
// An event's memory grows by this much at a time, so that a damaged length gets little.
#define PIECE_BYTES (256 * KIBIBYTE)

enum payload_field {
	FIELD_END,
	FIELD_SIZE,
	FIELD_COMPRESSION,
};

enum payload_compression {
	COMPRESSION_ZSTD = 0,
	COMPRESSION_NONE = 255,
};

// A byte gives the width of the plain length, and zlib's data follows that length.
void cursor_inflate(struct cursor *cursor, struct buffer *storage) {
	uLongf length = cursor_be(cursor, cursor_le(cursor, 1) & 7);
	storage->limit = EVENT_LIMIT_BYTES;
	buffer_truncate(storage, 0);
	bool is_possible = length <= COMPRESSION_RATIO_LIMIT * cursor->rest.length;
	char *plain = is_possible ? buffer_extend(storage, MAX(length, 1)) : NULL;
	cursor->overrun |= plain == NULL ||
			   uncompress((Bytef *)plain, &length, (const Bytef *)cursor->rest.data,
				      cursor->rest.length) != Z_OK;
	cursor->rest = cursor->overrun ? SPAN("") : (struct span){plain, length};
}

// The header is a list of fields, each with a type, a length and a value.
bool payload_open(struct payload *payload, struct cursor body) {
	uint64_t compression = COMPRESSION_NONE;
	for (uint64_t field; (field = cursor_lenenc(&body)) != FIELD_END;) {
		struct cursor value = cursor_over(cursor_lenenc_text(&body));
		if (field == FIELD_COMPRESSION)
			compression = cursor_lenenc(&value);
		if (body.overrun)
			return false;
	}
	if (payload->context == NULL)
		payload->context = ZSTD_createDCtx();
	payload->is_compressed = compression == COMPRESSION_ZSTD;
	payload->input = body.rest;
	payload->event.limit = EVENT_LIMIT_BYTES;
	return !body.overrun && payload->context != NULL &&
	       (payload->is_compressed || compression == COMPRESSION_NONE) &&
	       !ZSTD_isError(ZSTD_DCtx_reset(payload->context, ZSTD_reset_session_only));
}

// Returns how many bytes it got, which is fewer at the end of the payload or at damage.
static size_t read_plain(struct payload *payload, char *target, size_t count) {
	ZSTD_inBuffer input = {payload->input.data, payload->input.length, 0};
	ZSTD_outBuffer output = {target, count, 0};
	if (!payload->is_compressed) {
		input.pos = output.pos = MIN(count, input.size);
		memcpy(target, input.src, input.pos);
	}
	for (size_t before = SIZE_MAX;
	     payload->is_compressed && output.pos < count && input.pos + output.pos != before;) {
		before = input.pos + output.pos;
		if (ZSTD_isError(ZSTD_decompressStream(payload->context, &output, &input)))
			return 0;
	}
	payload->input = span_skip(payload->input, input.pos);
	return output.pos;
}

static bool read_until(struct payload *payload, uint64_t length) {
	struct buffer *event = &payload->event;
	while (event->length < length) {
		size_t count = MIN(length - event->length, PIECE_BYTES);
		char *target = buffer_extend(event, count);
		size_t got = target != NULL ? read_plain(payload, target, count) : 0;
		event->length -= target != NULL ? count - got : 0;
		if (got < count)
			return false;
	}
	return true;
}

int payload_take_event(struct payload *payload, struct span *event) {
	buffer_truncate(&payload->event, 0);
	if (!read_until(payload, EVENT_HEADER_BYTES))
		return payload->event.length == 0 && payload->input.length == 0 ? 0 : -1;
	struct cursor length = cursor_over(span_skip(buffer_span(&payload->event), LENGTH_OFFSET));
	if (!read_until(payload, cursor_le(&length, 4)))
		return -1;
	*event = buffer_span(&payload->event);
	return 1;
}

void payload_free(struct payload *payload) {
	ZSTD_freeDCtx(payload->context);
	buffer_free(&payload->event);
}
