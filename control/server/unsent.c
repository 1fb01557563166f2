// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/unsent.h"

void unsent_refer(struct unsent *unsent, struct cache *cache, const struct buffer *output) {
	if (output->source != NULL && item_value_bytes(output->source) >= VALUE_REF_MINIMUM_BYTES)
		value_ref_open(&unsent->value, cache, output->source);
}

static void consume_value(struct unsent *unsent, size_t count) {
	unsent->value.remaining_bytes -= count;
	if (unsent->value.remaining_bytes == 0)
		value_ref_close(&unsent->value);
}

bool unsent_keep(struct unsent *unsent, const struct buffer *output, size_t sent_bytes) {
	size_t value_start = unsent->value.value != NULL ? output->source_offset : 0;
	size_t value_end = value_start + unsent->value.remaining_bytes;
	struct span lead =
		span_skip((struct span){output->data, value_start}, MIN(sent_bytes, value_start));
	struct span tail = span_skip(buffer_span(output), MAX(sent_bytes, value_end));
	consume_value(unsent, MIN(sent_bytes, value_end) - MIN(sent_bytes, value_start));
	unsent->lead_bytes = lead.length;
	if (lead.length + tail.length == 0)
		return true;
	if (!backlog_resize(&unsent->text, lead.length + tail.length))
		return false;
	memcpy(mempcpy(unsent->text.data, lead.data, lead.length), tail.data, tail.length);
	unsent->text.end = unsent->text.capacity;
	return true;
}

static void append_what_fits(struct buffer *scratch, struct span bytes) {
	bytes.length = MIN(bytes.length, scratch->capacity - scratch->length);
	buffer_append(scratch, bytes);
}

struct span unsent_peek(struct unsent *unsent, struct buffer scratch) {
	struct span text = backlog_span(&unsent->text);
	if (unsent->value.value == NULL)
		return text;
	append_what_fits(&scratch, (struct span){text.data, unsent->lead_bytes});
	size_t count = MIN(unsent->value.remaining_bytes, scratch.capacity - scratch.length);
	if (!value_ref_peek(&unsent->value, buffer_extend(&scratch, count), count))
		return SPAN("");
	append_what_fits(&scratch, span_skip(text, unsent->lead_bytes));
	return buffer_span(&scratch);
}

void unsent_consume(struct unsent *unsent, size_t count) {
	size_t lead_bytes = MIN(count, unsent->lead_bytes);
	size_t value_bytes = MIN(count - lead_bytes, unsent->value.remaining_bytes);
	unsent->lead_bytes -= lead_bytes;
	consume_value(unsent, value_bytes);
	backlog_consume(&unsent->text, count - value_bytes);
}

void unsent_clear(struct unsent *unsent) {
	backlog_clear(&unsent->text);
	value_ref_close(&unsent->value);
	unsent->lead_bytes = 0;
}
