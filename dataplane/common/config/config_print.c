// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/config_print.h"

#include <ctype.h>

static bool holds(struct span text, char byte) {
	return memchr(text.data, byte, text.length) != NULL;
}

static bool needs_quotes(struct span value) {
	for (size_t i = 0; i < value.length; i++)
		if (!isalnum((unsigned char)value.data[i]) && !holds(SPAN("_-./:"), value.data[i]))
			return true;
	return false;
}

void config_print_text(FILE *stream, const char *key, struct span value) {
	const char *quote = !needs_quotes(value) ? "" : holds(value, '"') ? "'" : "\"";
	if (value.length == 0)
		fprintf(stream, "# %s is not set\n", key);
	else if (holds(value, '\n') || holds(value, '\r') || holds(value, *quote))
		fprintf(stream, "# %s has a line end or both kinds of quote in it\n", key);
	else
		fprintf(stream, "%s = %s%.*s%s\n", key, quote, SPAN_FORMAT(value), quote);
}

static struct span word_at(const char *words, uint64_t position) {
	for (; position > 0; position--)
		words += strcspn(words, "|") + 1;
	return (struct span){words, strcspn(words, "|")};
}

static void print_list(FILE *stream, const char *key, const struct option_list *list) {
	if (list->count == 0)
		config_print_text(stream, key, SPAN(""));
	for (size_t i = 0; i < list->count; i++)
		config_print_text(stream, key, span_of(list->values[i]));
}

void config_print_row(FILE *stream, const struct option_row *row, const void *settings) {
	const void *field = (const char *)settings + row->offset;
	const char *const *text = field;
	const uint64_t *number = field;
	switch (row->type) {
	case OPTION_FLAG:
		return config_print_text(stream, row->name,
					 *(const bool *)field ? SPAN("yes") : SPAN("no"));
	case OPTION_REAL:
		fprintf(stream, "%s = %.15g\n", row->name, *(const double *)field);
		return;
	case OPTION_TEXT:
		return config_print_text(stream, row->name, span_of(*text ? *text : ""));
	case OPTION_LIST:
		return print_list(stream, row->name, field);
	case OPTION_CHOICE:
		return config_print_text(stream, row->name, word_at(row->argument, *number));
	case OPTION_IGNORED:
	case OPTION_REFUSED:
		return;
	default:
		return config_print_text(stream, row->name,
					 span_of(option_format_number(row, *number).text));
	}
}
