// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The fields that options fill: reading one from text, printing it, and comparing two readings.

#include "common/base/options.h"

#include "common/base/assertions.h"
#include "common/base/buffer.h"
#include "common/base/log.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SPACES " \t\r\n"
// Digits of a fraction past this cannot change a size by a byte.
#define FRACTION_SCALE_LIMIT 1000000000000

// Each list of units runs from the largest down, and ends in a bare number's.
struct unit {
	const char *spellings; // "k|kb|kib"
	uint64_t factor;
};

// clang-format off
#define SIZE_UNITS \
	{"g|gb|gi|gib", GIBIBYTE}, {"m|mb|mi|mib", MEBIBYTE}, {"k|kb|ki|kib", KIBIBYTE}, {"b", 1}
// clang-format on
static const struct unit byte_units[] = {SIZE_UNITS, {NULL, 1}};
static const struct unit mebibyte_units[] = {SIZE_UNITS, {NULL, MEBIBYTE}};
static const struct unit second_units[] = {
	{"d", 86400}, {"h", 3600}, {"m|min", 60}, {"s", 1}, {NULL, 1},
};
static const struct unit no_units[] = {{NULL, 1}};

static const struct unit *units_of(const struct option_row *row) {
	switch (row->type) {
	case OPTION_BYTES:
		return byte_units;
	case OPTION_MEBIBYTES:
		return mebibyte_units;
	case OPTION_SECONDS:
		return second_units;
	default:
		return no_units;
	}
}

static bool is_blank(const char *text) {
	return text[strspn(text, SPACES)] == '\0';
}

// The position of `text` among words such as "auto|on|off", in either letter case and whatever
// spaces are around it, or -1.
static int find_word(const char *words, const char *text) {
	text += strspn(text, SPACES);
	for (int position = 0; *words != '\0'; position++) {
		size_t length = strcspn(words, "|");
		if (strncasecmp(words, text, length) == 0 && is_blank(text + length))
			return position;
		words += length + (words[length] == '|');
	}
	return -1;
}

struct option_number option_format_number(const struct option_row *row, uint64_t number) {
	const struct unit *unit = units_of(row);
	while (unit->spellings != NULL && (number == 0 || number % unit->factor != 0))
		unit++;
	struct option_number result;
	snprintf(result.text, sizeof(result.text),
		 row->type == OPTION_OCTAL ? "%" PRIo64 "%.1s" : "%" PRIu64 "%.1s",
		 number / unit->factor, unit->spellings ? unit->spellings : "");
	return result;
}

static void append_bound(struct buffer *text, const struct option_row *row, const char *lead,
			 uint64_t bound) {
	buffer_append_format(text, " %s %s", lead, option_format_number(row, bound).text);
}

static int refuse_value(const struct option_row *row, const char *text, struct error *error) {
	char storage[80];
	struct buffer range = buffer_fixed(storage, sizeof(storage));
	if (row->minimum != 0 || row->maximum != 0)
		append_bound(&range, row, row->maximum != 0 ? "from" : "of at least", row->minimum);
	if (row->maximum != 0)
		append_bound(&range, row, "to", row->maximum);
	const char *bare = row->type == OPTION_FLAG ? "yes or no" : "a number";
	return error_set(error, -EINVAL, "--%s takes %s%.*s, not '%s'", row->name,
			 row->argument ? row->argument : bare, SPAN_FORMAT(range), text);
}

struct fraction {
	uint64_t numerator;
	uint64_t denominator;
};

// Takes a point and the digits after it from the front of `text`, if it has them.
static struct fraction take_fraction(const char **text) {
	struct fraction fraction = {0, 1};
	if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
		return fraction;
	while (isdigit((unsigned char)*++*text))
		if (fraction.denominator < FRACTION_SCALE_LIMIT)
			fraction = (struct fraction){10 * fraction.numerator +
							     (uint64_t)(**text - '0'),
						     10 * fraction.denominator};
	return fraction;
}

// NULL if the text is neither blank nor one of the row's units.
static const struct unit *find_unit(const struct option_row *row, const char *text) {
	const struct unit *unit = units_of(row);
	while (unit->spellings != NULL && find_word(unit->spellings, text) < 0)
		unit++;
	return unit->spellings != NULL || is_blank(text) ? unit : NULL;
}

// A size such as 1.3m is rounded down to a byte. Any other fraction must give a whole number.
static bool read_integer(const struct option_row *row, const char *text, uint64_t *field) {
	text += strspn(text, SPACES);
	text += *text == '+';
	char *end;
	errno = 0;
	uint64_t whole = strtoull(text, &end, row->type == OPTION_OCTAL ? 8 : 10);
	if (!isdigit((unsigned char)text[0]) || errno != 0)
		return false;
	text = end;
	struct fraction fraction = take_fraction(&text);
	const struct unit *unit = find_unit(row, text);
	if (unit == NULL)
		return false;
	unsigned __int128 part = (unsigned __int128)fraction.numerator * unit->factor;
	bool may_round = row->type != OPTION_SECONDS && unit->factor > 1;
	return (may_round || part % fraction.denominator == 0) &&
	       !__builtin_mul_overflow(whole, unit->factor, field) &&
	       !__builtin_add_overflow(*field, (uint64_t)(part / fraction.denominator), field) &&
	       *field >= row->minimum && (row->maximum == 0 || *field <= row->maximum);
}

static bool read_flag(const char *text, bool *field) {
	*field = *text == '\0' || find_word("yes|true|on|1", text) >= 0;
	return *field || find_word("no|false|off|0", text) >= 0;
}

static bool read_count(const struct option_row *row, const char *text, uint64_t *field) {
	if (*text != '\0')
		return read_integer(row, text, field);
	++*field;
	return true;
}

static bool read_real(const struct option_row *row, const char *text, double *field) {
	char *end;
	*field = strtod(text, &end);
	return end != text && is_blank(end) && *field >= (double)row->minimum &&
	       *field <= (double)(row->maximum != 0 ? row->maximum : UINT64_MAX);
}

static bool read_choice(const struct option_row *row, const char *text, uint64_t *field) {
	int position = find_word(row->argument, text);
	*field = (uint64_t)MAX(position, 0);
	return position >= 0;
}

static int append_to_list(const struct option_row *row, struct option_list *list, const char *text,
			  struct error *error) {
	if (list->count == OPTION_LIST_LIMIT)
		return error_set(error, -E2BIG, "--%s can be given %d times at most", row->name,
				 OPTION_LIST_LIMIT);
	list->values[list->count++] = text;
	return 0;
}

int option_assign(const struct option_row *row, void *settings, const char *text,
		  struct error *error) {
	void *field = (char *)settings + row->offset;
	switch (row->type) {
	case OPTION_FLAG:
		return read_flag(text, field) ? 0 : refuse_value(row, text, error);
	case OPTION_COUNT:
		return read_count(row, text, field) ? 0 : refuse_value(row, text, error);
	case OPTION_NUMBER:
	case OPTION_OCTAL:
	case OPTION_BYTES:
	case OPTION_MEBIBYTES:
	case OPTION_SECONDS:
		return read_integer(row, text, field) ? 0 : refuse_value(row, text, error);
	case OPTION_REAL:
		return read_real(row, text, field) ? 0 : refuse_value(row, text, error);
	case OPTION_CHOICE:
		return read_choice(row, text, field) ? 0 : refuse_value(row, text, error);
	case OPTION_TEXT:
		*(const char **)field = text;
		break;
	case OPTION_LIST:
		return append_to_list(row, field, text, error);
	case OPTION_IGNORED:
		log_warning("--%s has no effect: %s", row->name, row->help);
		break;
	case OPTION_REFUSED:
		return error_set(error, -ENOTSUP, "--%s is refused: %s", row->name, row->help);
	}
	return 0;
}

void options_set_defaults(const struct option_table *table, void *settings) {
	for (const struct option_row *row = table->rows; row < table->rows + table->row_count;
	     row++) {
		struct error error;
		int status =
			row->fallback ? option_assign(row, settings, row->fallback, &error) : 0;
		ASSERT(status == 0);
	}
}

bool option_is_among(const struct option_row *row, const char *const *names) {
	while (*names != NULL && strcmp(row->name, *names) != 0)
		names++;
	return *names != NULL;
}

size_t option_field_bytes(const struct option_row *row) {
	switch (row->type) {
	case OPTION_IGNORED:
	case OPTION_REFUSED:
		return 0;
	case OPTION_FLAG:
		return sizeof(bool);
	case OPTION_LIST:
		return sizeof(struct option_list);
	default:
		return sizeof(uint64_t);
	}
}

static bool texts_differ(const char *const *left, const char *const *right, size_t count) {
	for (size_t i = 0; i < count; i++)
		if (left[i] && right[i] ? strcmp(left[i], right[i]) != 0 : left[i] != right[i])
			return true;
	return false;
}

static bool option_differs(const struct option_row *row, const void *running, const void *fresh) {
	const void *left = (const char *)running + row->offset;
	const void *right = (const char *)fresh + row->offset;
	if (row->type == OPTION_TEXT)
		return texts_differ(left, right, 1);
	if (row->type != OPTION_LIST)
		return memcmp(left, right, option_field_bytes(row)) != 0;
	const struct option_list *first = left, *second = right;
	return first->count != second->count ||
	       texts_differ(first->values, second->values, first->count);
}

struct option_names options_report_changes(const struct option_table *table,
					   const char *const *reloadable_names, const void *running,
					   const void *fresh) {
	struct option_names names = {""};
	for (size_t i = 0; i < table->row_count; i++) {
		const struct option_row *row = &table->rows[i];
		if (option_is_among(row, reloadable_names) || !option_differs(row, running, fresh))
			continue;
		log_warning("%s has changed, but takes a restart", row->name);
		option_names_add(&names, row->name);
	}
	return names;
}

void option_names_add(struct option_names *names, const char *name) {
	size_t length = strlen(names->text);
	snprintf(names->text + length, sizeof(names->text) - length, "%s%s",
		 length > 0 && name[0] != '\0' ? "," : "", name);
}
