// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/sink.h"

#include "common/base/buffer.h"
#include "common/store/bounds.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define NAME_BYTES 128
#define VALUE_BYTES 1024

_Static_assert(VALUE_BYTES > 4 * KEY_LIMIT_BYTES, "room for a key with every byte escaped");

static void emit_scoped(void *context, struct span name, struct span value) {
	const struct stat_scope *scope = context;
	char storage[NAME_BYTES];
	struct buffer full_name = buffer_fixed(storage, sizeof(storage));
	buffer_append(&full_name, span_of(scope->prefix));
	buffer_append(&full_name, name);
	scope->outer->emit(scope->outer->context, buffer_span(&full_name), value);
}

const struct stat_sink *stat_scope_open(struct stat_scope *scope, const struct stat_sink *outer,
					const char *format, ...) {
	*scope = (struct stat_scope){.sink = {emit_scoped, scope}, .outer = outer};
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(scope->prefix, sizeof(scope->prefix), format, arguments);
	va_end(arguments);
	return &scope->sink;
}

void stat_number(const struct stat_sink *sink, const char *name, uint64_t value) {
	stat_format(sink, name, "%" PRIu64, value);
}

void stat_text(const struct stat_sink *sink, const char *name, const char *value) {
	stat_escaped(sink, name, span_of(value));
}

void stat_format(const struct stat_sink *sink, const char *name, const char *format, ...) {
	char value[VALUE_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	sink->emit(sink->context, span_of(name), span_of(value));
}

void stat_escaped(const struct stat_sink *sink, const char *name, struct span bytes) {
	char storage[VALUE_BYTES];
	struct buffer value = buffer_fixed(storage, sizeof(storage));
	buffer_append_escaped(&value, bytes);
	sink->emit(sink->context, span_of(name), buffer_span(&value));
}
