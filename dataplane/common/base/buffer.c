// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/buffer.h"

#include "common/base/decimal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 1024

void buffer_free(struct buffer *buffer) {
	free(buffer->data);
	*buffer = buffer_growing(buffer->limit);
}

bool buffer_grow(struct buffer *buffer, size_t count) {
	if (count <= buffer->capacity - buffer->length)
		return true;
	char *data = NULL;
	size_t capacity = MAX(2 * buffer->capacity, FIRST_CAPACITY);
	if (buffer->length <= buffer->limit && count <= buffer->limit - buffer->length) {
		capacity = MIN(MAX(capacity, buffer->length + count), buffer->limit);
		data = realloc(buffer->data, capacity);
	}
	if (data == NULL) {
		buffer->overflowed = true;
		return false;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void buffer_append_unsigned(struct buffer *buffer, uint64_t number) {
	char digits[NUMBER_ROOM_BYTES];
	buffer_append(buffer, (struct span){digits, (size_t)(put_number(digits, number) - digits)});
}

void buffer_append_format(struct buffer *buffer, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	size_t count = (size_t)vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	if (!buffer_grow(buffer, count + 1))
		return;
	va_start(arguments, format);
	vsnprintf(buffer->data + buffer->length, count + 1, format, arguments);
	va_end(arguments);
	buffer->length += count;
}

void buffer_append_escaped(struct buffer *buffer, struct span bytes) {
	for (size_t i = 0; i < bytes.length; i++) {
		unsigned char byte = (unsigned char)bytes.data[i];
		if (byte >= ' ' && byte <= '~')
			buffer_append(buffer, (struct span){&bytes.data[i], 1});
		else
			buffer_append_format(buffer, "\\x%02x", byte);
	}
}
