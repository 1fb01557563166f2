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

bool send_queue_surround_value(struct send_queue *queue, const struct buffer *output) {
	ASSERT(byte_queue_length(&queue->text) == 0 && queue->value != NULL);
	struct span lead = {output->data, output->gap_offset};
	struct span tail =
		span_skip(buffer_span(output), lead.length + queue->value->remaining_bytes);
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

static struct iovec piece_of(struct span bytes) {
	return (struct iovec){(char *)bytes.data, bytes.length};
}

size_t send_queue_borrow(struct send_queue *queue, void *session, struct iovec *pieces,
			 size_t capacity) {
	struct span text = byte_queue_span(&queue->text);
	if (queue->value == NULL) {
		pieces[0] = piece_of(text);
		return 1;
	}
	pieces[0] = piece_of((struct span){text.data, queue->lead_bytes});
	size_t count = queue->value->borrow(queue->value, session, pieces + 1, capacity - 2);
	if (pieces_length(pieces + 1, count) < queue->value->remaining_bytes)
		return count > 0 ? 1 + count : 0;
	pieces[1 + count] = piece_of(span_skip(text, queue->lead_bytes));
	return count + 2;
}

void send_queue_give_back(struct send_queue *queue, void *session) {
	if (queue->value != NULL)
		queue->value->give_back(session);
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
