// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Finds options by name and on a command line.

#include "common/base/options.h"

#include "common/base/assertions.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROW_LIMIT 128
#define NAME_LIMIT_BYTES 64
// getopt's codes for long options start past every letter.
#define FIRST_LONG_CODE 256

static bool row_has_effect(const struct option_row *row) {
	return row->type != OPTION_IGNORED && row->type != OPTION_REFUSED;
}

const struct option_row *option_find(const struct option_table *table, const char *name) {
	for (size_t i = 0; i < table->row_count; i++)
		if (strcmp(table->rows[i].name, name) == 0)
			return &table->rows[i];
	return NULL;
}

// Levenshtein's distance, one row of the matrix at a time.
static size_t edit_distance(const char *from, const char *to) {
	size_t length = strnlen(to, NAME_LIMIT_BYTES);
	size_t costs[NAME_LIMIT_BYTES + 1];
	for (size_t i = 0; i <= NAME_LIMIT_BYTES; i++)
		costs[i] = i;
	for (; *from != '\0'; from++) {
		size_t diagonal = costs[0]++;
		for (size_t i = 1; i <= length; i++) {
			size_t replace = diagonal + (*from != to[i - 1]);
			size_t insert_or_delete = MIN(costs[i], costs[i - 1]) + 1;
			diagonal = costs[i];
			costs[i] = MIN(replace, insert_or_delete);
		}
	}
	return costs[length];
}

bool option_name_is_near(const char *word, const char *name) {
	return edit_distance(word, name) <= 2;
}

// A name that begins with the word, as memory-limit does with memory, is nearer than one that holds
// it elsewhere, and both are nearer than any misspelling.
static size_t name_distance(const char *word, const char *name) {
	const char *place = strstr(name, word);
	size_t rank = (place != name) + (place == NULL);
	return rank * NAME_LIMIT_BYTES + edit_distance(word, name);
}

const char *option_nearest_name(const struct option_table *table, const char *name) {
	const char *nearest = "help";
	size_t least = SIZE_MAX;
	for (size_t i = 0; i < table->row_count; i++) {
		size_t distance = name_distance(name, table->rows[i].name);
		if (row_has_effect(&table->rows[i]) && distance < least) {
			nearest = table->rows[i].name;
			least = distance;
		}
	}
	return nearest;
}

// The rows of all of a command's tables, as getopt wants them.
struct grammar {
	const struct option_table *const *tables;
	size_t count;
	struct given_option options[ROW_LIMIT];
	char letters[2 * ROW_LIMIT + 3];
	struct option names[ROW_LIMIT + 2];
};

static void grammar_add(struct grammar *grammar, const struct option_table *table,
			const struct option_row *row) {
	for (size_t i = 0; i < grammar->count; i++)
		if (strcmp(grammar->names[i].name, row->name) == 0)
			return;
	ASSERT(grammar->count < ROW_LIMIT);
	size_t position = grammar->count++;
	grammar->options[position] = (struct given_option){.table = table, .row = row};
	int takes_value = row->type == OPTION_COUNT ? optional_argument : row->argument != NULL;
	grammar->names[position] =
		(struct option){row->name, takes_value, NULL, FIRST_LONG_CODE + (int)position};
	char *letter = strchr(grammar->letters, '\0');
	letter[0] = row->letter;
	letter[1] = row->letter != 0 && row->argument != NULL ? ':' : '\0';
}

static void grammar_build(struct grammar *grammar, const struct option_table *const *tables) {
	*grammar = (struct grammar){.tables = tables, .letters = ":"};
	for (; *tables != NULL; tables++)
		for (size_t i = 0; i < (*tables)->row_count; i++)
			grammar_add(grammar, *tables, &(*tables)->rows[i]);
	*strchr(grammar->letters, '\0') = 'h';
	grammar->names[grammar->count] = (struct option){"help", no_argument, NULL, 'h'};
}

static const struct given_option *grammar_find(const struct grammar *grammar, int code) {
	for (size_t i = 0; i < grammar->count; i++)
		if (code == grammar->options[i].row->letter || code == FIRST_LONG_CODE + (int)i)
			return &grammar->options[i];
	return NULL;
}

// '?' unless an option of this name takes a value.
static int grammar_code_of(const struct grammar *grammar, const char *name) {
	for (size_t i = 0; i < grammar->count; i++)
		if (grammar->names[i].has_arg != no_argument &&
		    strcmp(grammar->names[i].name, name) == 0)
			return grammar->names[i].val;
	return '?';
}

static void print_row(const struct option_row *row) {
	printf("  ");
	if (row->letter != 0)
		printf("-%c, ", row->letter);
	printf("--%s %s\n        %s", row->name, row->argument ? row->argument : "", row->help);
	if (row->fallback != NULL)
		printf(" (default %s)", row->fallback);
	printf("\n");
}

static _Noreturn void exit_with_help(const struct grammar *grammar) {
	const struct option_table *table = grammar->tables[0];
	printf("Usage: %s [OPTION]... %s\n%s\n\n", table->command,
	       table->operands ? table->operands : "", table->summary);
	for (size_t i = 0; i < grammar->count; i++)
		if (row_has_effect(grammar->options[i].row))
			print_row(grammar->options[i].row);
	printf("  --help\n        print this text\n");
	exit(EXIT_SUCCESS);
}

static const char *grammar_nearest_name(const struct grammar *grammar, const char *word) {
	const char *nearest = "help";
	for (const struct option_table *const *table = grammar->tables; *table != NULL; table++) {
		const char *name = option_nearest_name(*table, word);
		if (name_distance(word, name) < name_distance(word, nearest))
			nearest = name;
	}
	return nearest;
}

struct option_name option_name_of(const char *word) {
	struct option_name name;
	snprintf(name.text, sizeof(name.text), "%.*s", (int)strcspn(word, "= "), word);
	return name;
}

static int refuse_option(const struct grammar *grammar, int code, const char *word,
			 struct error *error) {
	const char *command = grammar->tables[0]->command;
	if (optopt == 0)
		return error_set(error, -EINVAL,
				 "%s is not an option (the nearest is --%s); see %s --help", word,
				 grammar_nearest_name(grammar, word + strspn(word, "-")), command);
	char letter[] = {'-', (char)optopt, '\0'};
	const char *fault = optopt < FIRST_LONG_CODE ? "is not an option" : "takes no value";
	return error_set(error, -EINVAL, "%s %s; see %s --help",
			 optopt < FIRST_LONG_CODE ? letter : word,
			 code == ':' ? "needs a value" : fault, command);
}

// A manifest's list of arguments often has an option and its value in one word, with a space
// between them. getopt leaves that space in the value of "-m 256", and does not know
// "--memory-limit 256". Returns the option that getopt has just met, with a NULL row if there is
// none such.
static struct given_option take_option(const struct grammar *grammar, int code, const char *word) {
	const char *text = optarg ? optarg : "";
	bool is_joined = code < FIRST_LONG_CODE && text != word;
	if (code == '?' && optopt == 0 && word[strcspn(word, "= ")] == ' ') {
		text = strchr(word, ' ');
		code = grammar_code_of(grammar, option_name_of(word).text + strlen("--"));
	}
	const struct given_option *option = grammar_find(grammar, code);
	if (option == NULL)
		return (struct given_option){0};
	return (struct given_option){option->table, option->row,
				     is_joined ? text + strspn(text, " ") : text};
}

int options_scan(const struct option_table *const *tables, int argc, char **argv,
		 struct command_line *line, struct error *error) {
	struct grammar grammar;
	grammar_build(&grammar, tables);
	line->count = 0;
	optind = 0;
	for (int code;
	     (code = getopt_long(argc, argv, grammar.letters, grammar.names, NULL)) != -1;) {
		struct given_option option = take_option(&grammar, code, argv[optind - 1]);
		if (option.row == NULL && code == 'h')
			exit_with_help(&grammar);
		if (option.row == NULL)
			return refuse_option(&grammar, code, option_name_of(argv[optind - 1]).text,
					     error);
		if (line->count == COMMAND_LINE_LIMIT)
			return error_set(error, -E2BIG, "a command takes %d options at most",
					 COMMAND_LINE_LIMIT);
		line->given[line->count++] = option;
	}
	if (tables[0]->operands == NULL && optind < argc)
		return error_set(error, -EINVAL, "'%s' is not an option; see %s --help",
				 option_name_of(argv[optind]).text, tables[0]->command);
	return optind;
}

static void clear_repeatable(const struct option_row *row, void *settings) {
	void *field = (char *)settings + row->offset;
	if (row->type == OPTION_LIST)
		((struct option_list *)field)->count = 0;
	else if (row->type == OPTION_COUNT)
		*(uint64_t *)field = 0;
}

int options_apply(const struct command_line *line, const struct option_table *table, void *settings,
		  struct error *error) {
	for (size_t i = 0; i < line->count; i++)
		if (line->given[i].table == table)
			clear_repeatable(line->given[i].row, settings);
	int status = 0;
	for (size_t i = 0; i < line->count && status == 0; i++)
		if (line->given[i].table == table)
			status = option_assign(line->given[i].row, settings, line->given[i].text,
					       error);
	return status;
}

int options_parse(const struct option_table *table, void *settings, int argc, char **argv,
		  struct error *error) {
	struct command_line line;
	int first_operand = options_scan((const struct option_table *[]){table, NULL}, argc, argv,
					 &line, error);
	int status =
		first_operand < 0 ? first_operand : options_apply(&line, table, settings, error);
	return status < 0 ? status : first_operand;
}
