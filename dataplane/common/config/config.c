// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The file is read here and not by inih, which cuts a line at 200 bytes, finds comments between
// quotes and joins an indented key to the value above it. Only Debian's build of it lets a program
// turn those off.

#include "common/config/config.h"

#include "common/config/config_check.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#define LINE_LIMIT_BYTES 8192
#define FILE_LIMIT_LINES 100000
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACES " \t\v\f"
#define EXPECTED "expected 'key = value', '[section]' or a comment"

struct parser {
	FILE *file;
	struct config_entry **tail;
	char text[LINE_LIMIT_BYTES + 1];
	unsigned line;
	char section[LINE_LIMIT_BYTES];
	unsigned section_line;
	bool follows_key; // in this section
	size_t key_indent;
};

static bool skip_byte(FILE *file, int expected) {
	int byte = getc(file);
	if (byte != expected)
		ungetc(byte, file);
	return byte == expected;
}

// Reads CRLF and a lone CR as LF, and the no-break space of text pasted from a page as a space.
static int next_byte(FILE *file) {
	int byte = getc(file);
	if (byte == '\r') {
		skip_byte(file, '\n');
		return '\n';
	}
	return byte == 0xc2 && skip_byte(file, 0xa0) ? ' ' : byte;
}

static bool is_at_end(FILE *file) {
	return ungetc(getc(file), file) == EOF;
}

static char *trim(char *text) {
	size_t length = strlen(text);
	while (length > 0 && strchr(SPACES, text[length - 1]) != NULL)
		text[--length] = '\0';
	return text + strspn(text, SPACES);
}

// This and the parse functions return why the line is refused, or NULL.
static const char *read_line(struct parser *parser) {
	if (++parser->line > FILE_LIMIT_LINES)
		return "the file is too long to be a configuration";
	size_t length = 0;
	for (int byte; (byte = next_byte(parser->file)) != EOF && byte != '\n';) {
		if (byte == '\0')
			return "this is not UTF-8 text; save the file as UTF-8";
		if (length == LINE_LIMIT_BYTES)
			return "the line is over 8 KiB long; give a list's key on several lines";
		parser->text[length++] = (char)byte;
	}
	parser->text[length] = '\0';
	return NULL;
}

static bool is_comment_or_end(const char *text) {
	return strchr("#;", text[strspn(text, SPACES)]) != NULL;
}

// Copies words in lower case, one space apart. Returns the place after the copy.
static char *copy_name(char *target, const char *name, char underscore) {
	for (name += strspn(name, " \t"); *name != '\0'; name++) {
		if (!isblank((unsigned char)*name))
			*target++ =
				(char)(*name == '_' ? underscore : tolower((unsigned char)*name));
		else if (name[1] != '\0' && !isblank((unsigned char)name[1]))
			*target++ = ' ';
	}
	*target = '\0';
	return target + 1;
}

// A comment begins with # or ; at the start or after a space, but not between double quotes.
static size_t length_before_comment(const char *value) {
	size_t length = 0;
	for (const char *next = value; *next != '\0'; next++) {
		if (strchr("#;", *next) != NULL &&
		    (next == value || isblank((unsigned char)next[-1])))
			break;
		if (*next == '"' && strchr(next + 1, '"') != NULL)
			next = strchr(next + 1, '"');
		if (!isblank((unsigned char)*next))
			length = (size_t)(next - value) + 1;
	}
	return length;
}

// Leaves out a comment, and quotes that enclose the whole value. Returns whether it had such
// quotes.
static bool copy_value(char *target, const char *value) {
	const char *close = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
	bool quoted = close != NULL && is_comment_or_end(close + 1);
	size_t length = quoted ? (size_t)(close - value) - 1 : length_before_comment(value);
	*(char *)mempcpy(target, value + quoted, length) = '\0';
	return quoted;
}

static const char *add_entry(struct parser *parser, const char *key, const char *value) {
	struct config_entry *entry =
		malloc(sizeof(*entry) + strlen(parser->section) + strlen(key) + strlen(value) + 3);
	if (entry == NULL)
		return "out of memory";
	*entry = (struct config_entry){.section_line = parser->section_line, .line = parser->line};
	char *key_copy = stpcpy(entry->storage, parser->section) + 1;
	char *value_copy = copy_name(key_copy, key, '-');
	entry->quoted = copy_value(value_copy, value);
	entry->section = entry->storage;
	entry->key = key_copy;
	entry->value = value_copy;
	*parser->tail = entry;
	parser->tail = &entry->next;
	return NULL;
}

static const char *parse_section(struct parser *parser, char *rest) {
	const char *name = strsep(&rest, "]");
	if (rest == NULL)
		return EXPECTED;
	if (!is_comment_or_end(rest))
		return "a [section] stands alone; give its keys lines of their own";
	copy_name(parser->section, name, '_');
	parser->section_line = parser->line;
	parser->follows_key = false;
	return NULL;
}

// 'key = value' or 'key: value', and not 'host:port' or an IPv6 address.
static bool is_assignment(const char *line) {
	const char *separator = line + strcspn(line, ":#;");
	return line[strcspn(line, "=#;")] == '=' ||
	       (*separator == ':' && isblank((unsigned char)separator[1]));
}

// Some formats let a value run on over indented lines. Such a line is refused, since splitting it
// at a colon would take the front of an address for a key.
static const char *parse_assignment(struct parser *parser, char *rest, size_t indent) {
	if (is_assignment(rest)) {
		parser->follows_key = true;
		parser->key_indent = indent;
	} else if (parser->follows_key && indent > parser->key_indent) {
		return "expected 'key = value'; a value cannot continue on an indented line, so "
		       "join the lines, or repeat a list's key";
	}
	char *key = strsep(&rest, "=:");
	return rest != NULL ? add_entry(parser, trim(key), trim(rest)) : EXPECTED;
}

static const char *parse_line(struct parser *parser) {
	char *text = parser->text;
	if (parser->line == 1 && span_starts_with(span_of(text), SPAN(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	if (is_comment_or_end(text))
		return NULL;
	size_t indent = strspn(text, SPACES);
	return text[indent] == '[' ? parse_section(parser, text + indent + 1)
				   : parse_assignment(parser, text + indent, indent);
}

int config_load(struct config *config, const char *path, struct error *error) {
	*config = (struct config){.path = path};
	struct parser parser = {.file = fopen(path, "re"), .tail = &config->entries};
	const char *refusal = NULL;
	while (parser.file != NULL && refusal == NULL && !is_at_end(parser.file))
		if ((refusal = read_line(&parser)) == NULL)
			refusal = parse_line(&parser);
	int failure = parser.file == NULL || ferror(parser.file) ? errno : 0;
	if (parser.file != NULL)
		fclose(parser.file);
	if (failure != 0)
		return error_set(error, -failure, "cannot read %s: %s; check --config", path,
				 strerror(failure));
	return refusal != NULL ? config_refuse(config, parser.line, error, "%s", refusal) : 0;
}

void config_free(struct config *config) {
	while (config->entries != NULL) {
		struct config_entry *entry = config->entries;
		config->entries = entry->next;
		free(entry);
	}
}

int config_blame(const struct config *config, unsigned line, struct error *error) {
	struct error cause = *error;
	// A file spells an option without its dashes.
	return error_set(error, -EINVAL, "%s:%u: %s", config->path, line,
			 cause.text + strspn(cause.text, "-"));
}

int config_blame_value(const struct config *config, const char *value, struct error *error) {
	for (const struct config_entry *entry = config->entries; entry; entry = entry->next)
		if (entry->value == value)
			return config_blame(config, entry->line, error);
	return -EINVAL;
}

int config_assign(const struct config *config, const struct config_entry *entry,
		  const struct option_table *table, void *settings, struct error *error) {
	const struct option_row *row = option_find(table, entry->key);
	if (row == NULL)
		return config_refuse(config, entry->line, error,
				     "'%s' is not a key of [%s]; the nearest is '%s'", entry->key,
				     entry->section, option_nearest_name(table, entry->key));
	if (entry->value[0] == '\0')
		return config_refuse(config, entry->line, error,
				     "%s has no value; give one, or remove the line", entry->key);
	if (config_check_value(entry->value, entry->quoted, table, row, error) < 0 ||
	    option_assign(row, settings, entry->value, error) < 0)
		return config_blame(config, entry->line, error);
	return 0;
}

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
