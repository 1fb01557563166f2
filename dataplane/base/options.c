// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/options.h"

#include "base/log.h"
#include "base/span.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ROW_LIMIT 128
// getopt's codes for long options start past every letter.
#define FIRST_LONG_CODE 256

static int refuse_value(const struct option_row *row, const char *text, struct error *error) {
	if (row->maximum == 0 && row->minimum == 0)
		return error_set(error, -EINVAL, "--%s takes %s, not '%s'", row->name,
				 row->argument, text);
	if (row->maximum == 0)
		return error_set(error, -EINVAL, "--%s takes %s of at least %" PRIu64 ", not '%s'",
				 row->name, row->argument, row->minimum, text);
	return error_set(error, -EINVAL, "--%s takes %s from %" PRIu64 " to %" PRIu64 ", not '%s'",
			 row->name, row->argument, row->minimum, row->maximum, text);
}

static bool read_integer(const struct option_row *row, const char *text, uint64_t *field) {
	static const char units[] = "kmg";
	char *end;
	errno = 0;
	uint64_t number = strtoull(text, &end, row->type == OPTION_OCTAL ? 8 : 10);
	if (!isdigit((unsigned char)text[0]) || errno != 0)
		return false;
	const char *unit = *end != '\0' ? strchr(units, tolower((unsigned char)*end)) : NULL;
	if (row->type == OPTION_BYTES && unit != NULL) {
		if (__builtin_mul_overflow(number, KIBIBYTE << (10 * (unit - units)), &number))
			return false;
		end++;
	}
	*field = number;
	return *end == '\0' && number >= row->minimum &&
	       (row->maximum == 0 || number <= row->maximum);
}

static bool read_real(const struct option_row *row, const char *text, double *field) {
	char *end;
	*field = strtod(text, &end);
	return end != text && *end == '\0' && *field >= (double)row->minimum &&
	       *field <= (double)(row->maximum != 0 ? row->maximum : UINT64_MAX);
}

static bool read_choice(const struct option_row *row, const char *text, uint64_t *field) {
	const char *word = row->argument;
	for (*field = 0; *word != '\0'; ++*field) {
		size_t length = strcspn(word, "|");
		if (length == strlen(text) && strncasecmp(word, text, length) == 0)
			return true;
		word += length + (word[length] == '|');
	}
	return false;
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
		*(bool *)field = true;
		break;
	case OPTION_COUNT:
		++*(uint64_t *)field;
		break;
	case OPTION_NUMBER:
	case OPTION_OCTAL:
	case OPTION_BYTES:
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
		assert(status == 0);
	}
}

static void print_help(const struct option_table *table) {
	printf("Usage: %s [OPTION]... %s\n%s\n\n", table->command,
	       table->operands ? table->operands : "", table->summary);
	for (const struct option_row *row = table->rows; row < table->rows + table->row_count;
	     row++) {
		if (row->type == OPTION_IGNORED || row->type == OPTION_REFUSED)
			continue;
		printf("  ");
		if (row->letter != 0)
			printf("-%c, ", row->letter);
		printf("--%s %s\n        %s", row->name, row->argument ? row->argument : "",
		       row->help);
		if (row->fallback != NULL)
			printf(" (default %s)", row->fallback);
		printf("\n");
	}
	printf("  --help\n        print this text\n");
}

struct getopt_tables {
	char letters[2 * ROW_LIMIT + 3];
	struct option names[ROW_LIMIT + 2];
};

static void build_getopt_tables(const struct option_table *table, struct getopt_tables *tables) {
	assert(table->row_count <= ROW_LIMIT);
	char *letter = stpcpy(tables->letters, ":");
	for (size_t i = 0; i < table->row_count; i++) {
		const struct option_row *row = &table->rows[i];
		tables->names[i] = (struct option){row->name, row->argument != NULL, NULL,
						   FIRST_LONG_CODE + (int)i};
		if (row->letter != 0)
			*letter++ = row->letter;
		if (row->letter != 0 && row->argument != NULL)
			*letter++ = ':';
	}
	*letter = 'h';
	tables->names[table->row_count] = (struct option){"help", no_argument, NULL, 'h'};
}

static const struct option_row *find_row(const struct option_table *table, int code) {
	for (size_t i = 0; i < table->row_count; i++)
		if (code == table->rows[i].letter || code == FIRST_LONG_CODE + (int)i)
			return &table->rows[i];
	return NULL;
}

static int refuse_option(const struct option_table *table, int code, const char *word,
			 struct error *error) {
	char letter[] = {'-', (char)optopt, '\0'};
	if (optopt > 0 && optopt < FIRST_LONG_CODE)
		word = letter;
	return error_set(error, -EINVAL, "%s %s; see %s --help", word,
			 code == ':' ? "needs a value" : "is not an option", table->command);
}

int options_parse(const struct option_table *table, void *settings, int argc, char **argv,
		  struct error *error) {
	struct getopt_tables tables = {0};
	build_getopt_tables(table, &tables);
	optind = 0;
	for (int code;
	     (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1;) {
		const struct option_row *row = find_row(table, code);
		if (row == NULL && code == 'h') {
			print_help(table);
			exit(EXIT_SUCCESS);
		}
		int status = row ? option_assign(row, settings, optarg ? optarg : "", error)
				 : refuse_option(table, code, argv[optind - 1], error);
		if (status < 0)
			return status;
	}
	if (table->operands == NULL && optind < argc)
		return error_set(error, -EINVAL, "'%s' is not an option; see %s --help",
				 argv[optind], table->command);
	return optind;
}
