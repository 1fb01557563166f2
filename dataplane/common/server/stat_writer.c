// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/stat_writer.h"

#include "common/store/bounds.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define NAME_BYTES (STAT_PREFIX_BYTES + 64)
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

const struct stat_writer *stat_scope_open(struct stat_scope *scope, const struct stat_writer *outer,
					  const char *format, ...) {
	*scope = (struct stat_scope){.writer = {emit_scoped, scope}, .outer = outer};
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(scope->prefix, sizeof(scope->prefix), format, arguments);
	va_end(arguments);
	return &scope->writer;
}

void stat_number(const struct stat_writer *writer, const char *name, uint64_t value) {
	stat_format(writer, name, "%" PRIu64, value);
}

void stat_yes_no(const struct stat_writer *writer, const char *name, bool value) {
	stat_text(writer, name, value ? "yes" : "no");
}

void stat_text(const struct stat_writer *writer, const char *name, const char *value) {
	stat_bytes(writer, name, span_of(value != NULL ? value : "NULL"));
}

void stat_format(const struct stat_writer *writer, const char *name, const char *format, ...) {
	char value[VALUE_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	writer->emit(writer->context, span_of(name), span_of(value));
}

void stat_bytes(const struct stat_writer *writer, const char *name, struct span value) {
	char storage[VALUE_BYTES];
	struct buffer escaped = buffer_fixed(storage, sizeof(storage));
	buffer_append_escaped(&escaped, value);
	writer->emit(writer->context, span_of(name), buffer_span(&escaped));
}

void stat_list(const struct stat_writer *writer, const char *name, const struct option_list *list,
	       const char *fallback) {
	char storage[1024];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < list->count; i++) {
		buffer_append(&text, i > 0 ? SPAN(",") : SPAN(""));
		buffer_append_escaped(&text, span_of(list->values[i]));
	}
	writer->emit(writer->context, span_of(name),
		     text.length > 0 ? buffer_span(&text) : span_of(fallback));
}

void metric_begin_sample(struct metric_family *family) {
	const struct metric *metric = family->metric;
	char name[NAME_BYTES];
	snprintf(name, sizeof(name), "memlane_%s%s%s", family->prefix ? family->prefix : "",
		 metric->name, strcmp(metric->type, "counter") == 0 ? "_total" : "");
	if (!family->is_described)
		buffer_append_format(family->page, "# HELP %s %s\n# TYPE %s %s\n", name,
				     metric->help, name, metric->type);
	family->is_described = true;
	buffer_append(family->page, span_of(name));
}

// `suffix` follows the metric's name.
static void begin_labelled(struct metric_family *family, const char *suffix, const char *label,
			   const char *value) {
	metric_begin_sample(family);
	buffer_append_format(family->page, "%s{%s=\"", suffix, label);
	for (; *value != '\0'; value++) {
		if (*value == '"' || *value == '\\')
			buffer_append(family->page, SPAN("\\"));
		buffer_append(family->page, (struct span){value, 1});
	}
	buffer_append(family->page, SPAN("\""));
}

void metric_begin_labelled(struct metric_family *family, const char *label, const char *value) {
	begin_labelled(family, "", label, value);
}

void metric_histogram(struct metric_family *family, const char *label, const char *value,
		      const struct histogram_total *total) {
	uint64_t count = 0;
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		count += total->buckets[i];
		begin_labelled(family, "_bucket", label, value);
		if (i < HISTOGRAM_BUCKETS - 1)
			buffer_append_format(family->page, ",le=\"%.7g\"", (1U << i) / 1e6);
		else
			buffer_append(family->page, SPAN(",le=\"+Inf\""));
		buffer_append_format(family->page, "} %" PRIu64 "\n", count);
	}
	begin_labelled(family, "_sum", label, value);
	buffer_append_format(family->page, "} %.9f\n", total->sum_s);
	begin_labelled(family, "_count", label, value);
	buffer_append_format(family->page, "} %" PRIu64 "\n", count);
}

// The `emit` of a metrics page, by which stat_rows() also recognises one.
static void skip_stat(void *pattern UNUSED, struct span name UNUSED, struct span value UNUSED) {
}

struct stat_writer stat_writer_of_metrics(struct metric_family *pattern) {
	return (struct stat_writer){skip_stat, pattern};
}

void stat_rows(const struct stat_writer *writer, const struct stat_row *rows) {
	for (const struct stat_row *row = rows; row->name != NULL; row++) {
		if (writer->emit != skip_stat) {
			stat_number(writer, row->name, row->value);
		} else if (row->metric.name != NULL) {
			struct metric_family family = *(struct metric_family *)writer->context;
			family.metric = &row->metric;
			metric_begin_sample(&family);
			buffer_append_format(family.page, " %" PRIu64 "\n", row->value);
		}
	}
}
