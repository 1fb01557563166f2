// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/byte_queue.h"

#include "common/base/assertions.h"

#include <stdlib.h>

static void move_to_front(struct byte_queue *queue) {
	if (queue->start == 0)
		return;
	DEBUG_ASSERT(queue->start <= queue->bytes.length);
	queue->bytes.length -= queue->start;
	memmove(queue->bytes.data, queue->bytes.data + queue->start, queue->bytes.length);
	queue->start = 0;
}

char *byte_queue_reserve(struct byte_queue *queue, size_t count) {
	struct buffer *bytes = &queue->bytes;
	// Moving the bytes only once as many have been taken keeps a long queue's cost linear.
	if (queue->start >= byte_queue_length(queue) || count > bytes->limit - bytes->length)
		move_to_front(queue);
	return buffer_grow(bytes, count) ? bytes->data + bytes->length : NULL;
}

bool byte_queue_resize(struct byte_queue *queue, size_t capacity) {
	DEBUG_ASSERT(capacity > 0 && capacity >= byte_queue_length(queue));
	move_to_front(queue);
	char *data = realloc(queue->bytes.data, capacity);
	if (data == NULL)
		return false;
	queue->bytes.data = data;
	queue->bytes.capacity = capacity;
	return true;
}

void byte_queue_free(struct byte_queue *queue) {
	buffer_free(&queue->bytes);
	queue->start = 0;
}
