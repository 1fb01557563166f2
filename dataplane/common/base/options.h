// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Options declared once, in a table that feeds the parser, the defaults and --help.

#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The exit status of a command that was called wrongly.
#define EXIT_USAGE 2

#define OPTION_LIST_LIMIT 64
#define COMMAND_LINE_LIMIT 256

struct option_list {
	size_t count;
	const char *values[OPTION_LIST_LIMIT];
};

enum option_type {
	OPTION_FLAG,
	OPTION_COUNT, // how often it was given, or the number after its '='
	OPTION_NUMBER,
	OPTION_OCTAL,
	OPTION_BYTES, // from a number that may end in k, m or g
	OPTION_MEBIBYTES, // also bytes, but a bare number counts mebibytes
	OPTION_SECONDS, // from a number that may end in s, m, h or d
	OPTION_REAL,
	OPTION_TEXT,
	OPTION_LIST, // one value each time it is given
	OPTION_CHOICE, // the position of the word in `argument`, as in "auto|on|off"
	OPTION_IGNORED, // no field: draws a warning, with `help` as the reason
	OPTION_REFUSED, // no field: an error, with `help` as the reason
};

// The C type of the field that each type fills.
#define OPTION_FIELD_FLAG bool
#define OPTION_FIELD_COUNT uint64_t
#define OPTION_FIELD_NUMBER uint64_t
#define OPTION_FIELD_OCTAL uint64_t
#define OPTION_FIELD_BYTES uint64_t
#define OPTION_FIELD_MEBIBYTES uint64_t
#define OPTION_FIELD_SECONDS uint64_t
#define OPTION_FIELD_REAL double
#define OPTION_FIELD_TEXT const char *
#define OPTION_FIELD_LIST struct option_list
#define OPTION_FIELD_CHOICE uint64_t

struct option_row {
	const char *name;
	char letter; // 0 for none
	enum option_type type;
	size_t offset; // of the field in the settings
	const char *argument; // its name or unit in --help; NULL if it takes none
	const char *fallback; // the default, as a user would write it
	uint64_t minimum;
	uint64_t maximum; // 0 for no bound
	const char *help;
};

struct option_table {
	const char *command; // "memlane get"
	const char *operands; // "KEY..."; NULL if it takes none
	const char *summary;
	const struct option_row *rows;
	size_t row_count;
};

// Gives every option that has a default its default.
void options_set_defaults(const struct option_table *table, void *settings);

// Stores one value. Texts are kept by reference, so `text` must outlive the settings.
// A flag or a count takes "" for its bare mention, or else a value as a file gives it.
int option_assign(const struct option_row *row, void *settings, const char *text,
		  struct error *error);

// A number in the largest of the row's units that divides it, as option_assign() reads it.
struct option_number {
	char text[32];
};
struct option_number option_format_number(const struct option_row *row, uint64_t number);

// NULL if the table has no such name.
const struct option_row *option_find(const struct option_table *table, const char *name);

// The name in the table that takes the fewest edits to reach.
const char *option_nearest_name(const struct option_table *table, const char *name);
// Whether a slip or two of the hand would turn one into the other.
bool option_name_is_near(const char *word, const char *name);

// A word up to its '=' or a space, for a message: the value of a mistyped option may be a password.
struct option_name {
	char text[128];
};
struct option_name option_name_of(const char *word);

// Applies a command line. Returns the position in argv of the first operand, or a negative errno.
// On --help it prints the table and exits.
int options_parse(const struct option_table *table, void *settings, int argc, char **argv,
		  struct error *error);

// options_parse() in two steps, for a command that reads a file in between, or that takes another
// program's options beside its own.
struct command_line {
	size_t count;
	struct given_option {
		const struct option_table *table;
		const struct option_row *row;
		const char *text;
	} given[COMMAND_LINE_LIMIT];
};

// `tables` ends in NULL. Its first table names the command, and wins a name that two share.
int options_scan(const struct option_table *const *tables, int argc, char **argv,
		 struct command_line *line, struct error *error);

// Applies one table's part of the line. A list or a count there replaces what the settings held.
int options_apply(const struct command_line *line, const struct option_table *table, void *settings,
		  struct error *error);

// A list of names ends in NULL.
bool option_is_among(const struct option_row *row, const char *const *names);

// The size of the field that the option fills.
size_t option_field_bytes(const struct option_row *row);

// Names with commas between them. What does not fit is cut off.
struct option_names {
	char text[256];
};

void option_names_add(struct option_names *names, const char *name);

// Warns of each change that a reload cannot apply, and returns their names.
struct option_names options_report_changes(const struct option_table *table,
					   const char *const *reloadable_names, const void *running,
					   const void *fresh);
