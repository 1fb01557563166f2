// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/send_queue.h"

#include "common/base/assertions.h"

static void close_value(struct send_queue *queue) {
	if (queue->value != NULL)
		queue->value->close(queue->value);
	queue->value = NULL;
}

static void consume_value(struct send_queue *queue, size_t count) {
	if (count > 0 && (queue->value->remaining_bytes -= count) == 0)
		close_value(queue);
}

bool send_queue_keep_rest(struct send_queue *queue, const struct buffer *output,
			  size_t sent_bytes) {
	ASSERT(byte_queue_length(&queue->text) == 0);
	size_t value_start = queue->value != NULL ? output->source_offset : 0;
	size_t value_end = value_start + send_queue_value_bytes(queue);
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

bool send_queue_append(struct send_queue *queue, struct span bytes) {
	if (!byte_queue_resize(&queue->text, byte_queue_length(&queue->text) + bytes.length))
		return false;
	buffer_append(&queue->text.bytes, bytes);
	return true;
}

static void append_what_fits(struct buffer *scratch, struct span bytes) {
	bytes.length = MIN(bytes.length, scratch->capacity - scratch->length);
	buffer_append(scratch, bytes);
}

struct span send_queue_peek(struct send_queue *queue, struct buffer scratch) {
	struct span text = byte_queue_span(&queue->text);
	if (queue->value == NULL)
		return text;
	append_what_fits(&scratch, (struct span){text.data, queue->lead_bytes});
	size_t count = MIN(send_queue_value_bytes(queue), scratch.capacity - scratch.length);
	if (!queue->value->peek(queue->value, buffer_extend(&scratch, count), count))
		return SPAN("");
	append_what_fits(&scratch, span_skip(text, queue->lead_bytes));
	return buffer_span(&scratch);
}

void send_queue_consume(struct send_queue *queue, size_t count) {
	ASSERT(count <= send_queue_length(queue));
	size_t lead_bytes = MIN(count, queue->lead_bytes);
	size_t value_bytes = MIN(count - lead_bytes, send_queue_value_bytes(queue));
	queue->lead_bytes -= lead_bytes;
	consume_value(queue, value_bytes);
	byte_queue_consume(&queue->text, count - value_bytes);
	if (byte_queue_length(&queue->text) == 0)
		byte_queue_free(&queue->text);
}

void send_queue_clear(struct send_queue *queue) {
	byte_queue_free(&queue->text);
	close_value(queue);
	queue->lead_bytes = 0;
}
