// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/send_queue.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"

void send_queue_refer_to_value(struct send_queue *queue, struct cache *cache,
			       const struct buffer *output) {
	ASSERT(thread_is_online());
	if (output->source != NULL && item_value_bytes(output->source) >= VALUE_REF_MINIMUM_BYTES)
		value_ref_open(&queue->value, cache, output->source);
}

static void consume_value(struct send_queue *queue, size_t count) {
	queue->value.remaining_bytes -= count;
	if (queue->value.remaining_bytes == 0)
		value_ref_close(&queue->value);
}

bool send_queue_keep_rest(struct send_queue *queue, const struct buffer *output,
			  size_t sent_bytes) {
	ASSERT(byte_queue_length(&queue->text) == 0);
	size_t value_start = queue->value.value != NULL ? output->source_offset : 0;
	size_t value_end = value_start + queue->value.remaining_bytes;
	struct span lead =
		span_skip((struct span){output->data, value_start}, MIN(sent_bytes, value_start));
	struct span tail = span_skip(buffer_span(output), MAX(sent_bytes, value_end));
	consume_value(queue, MIN(sent_bytes, value_end) - MIN(sent_bytes, value_start));
	queue->lead_bytes = lead.length;
	if (lead.length + tail.length == 0)
		return true;
	if (!byte_queue_resize(&queue->text, lead.length + tail.length))
		return false;
	buffer_append(&queue->text.bytes, lead);
	buffer_append(&queue->text.bytes, tail);
	return true;
}

static void append_what_fits(struct buffer *scratch, struct span bytes) {
	bytes.length = MIN(bytes.length, scratch->capacity - scratch->length);
	buffer_append(scratch, bytes);
}

struct span send_queue_peek(struct send_queue *queue, struct buffer scratch) {
	struct span text = byte_queue_span(&queue->text);
	if (queue->value.value == NULL)
		return text;
	append_what_fits(&scratch, (struct span){text.data, queue->lead_bytes});
	size_t count = MIN(queue->value.remaining_bytes, scratch.capacity - scratch.length);
	if (!value_ref_peek(&queue->value, buffer_extend(&scratch, count), count))
		return SPAN("");
	append_what_fits(&scratch, span_skip(text, queue->lead_bytes));
	return buffer_span(&scratch);
}

void send_queue_consume(struct send_queue *queue, size_t count) {
	ASSERT(count <= send_queue_length(queue));
	size_t lead_bytes = MIN(count, queue->lead_bytes);
	size_t value_bytes = MIN(count - lead_bytes, queue->value.remaining_bytes);
	queue->lead_bytes -= lead_bytes;
	consume_value(queue, value_bytes);
	byte_queue_consume(&queue->text, count - value_bytes);
	if (byte_queue_length(&queue->text) == 0)
		byte_queue_free(&queue->text);
}

void send_queue_clear(struct send_queue *queue) {
	byte_queue_free(&queue->text);
	value_ref_close(&queue->value);
	queue->lead_bytes = 0;
}
