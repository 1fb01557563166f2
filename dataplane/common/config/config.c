// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/config.h"

#include "common/config/config_check.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_LIMIT_BYTES 8192
#define FILE_LIMIT_LINES 100000

struct loader {
	FILE *file;
	struct config_entry **tail;
	unsigned line;
	unsigned section_line;
	bool follows_key; // in this section
	size_t key_indent;
	const char *fault; // why reading stopped at `line`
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

// 'key = value' or 'key: value', and not 'host:port' or an IPv6 address.
static bool is_assignment(const char *line) {
	const char *separator = line + strcspn(line, ":#;");
	return line[strcspn(line, "=#;")] == '=' ||
	       (*separator == ':' && isblank((unsigned char)separator[1]));
}

static bool is_comment_or_end(const char *text) {
	return strchr("#;", text[strspn(text, " \t")]) != NULL;
}

// Some formats let a value run on over indented lines. inih would split such a line at a colon, and
// take the front of an IPv6 address for a key.
static void note_shape(struct loader *loader, const char *line) {
	size_t indent = strspn(line, " \t\xef\xbb\xbf");
	bool has_text = strcspn(line, "#;") > indent;
	if (line[indent] == '[') {
		loader->section_line = loader->line;
		loader->follows_key = false;
		const char *end = strchr(line, ']');
		if (end != NULL && !is_comment_or_end(end + 1))
			loader->fault =
				"a [section] stands alone; give its keys lines of their own";
	} else if (is_assignment(line)) {
		loader->follows_key = true;
		loader->key_indent = indent;
	} else if (has_text && loader->follows_key && indent > loader->key_indent) {
		loader->fault = "expected 'key = value'; a value cannot continue on an indented "
				"line, so join the lines, or repeat a list's key";
	}
}

// Left to itself, inih would read the tail of a long line as another line, and tell no line
// numbers.
static char *read_line(char *line, int capacity, void *context) {
	struct loader *loader = context;
	int length = 0;
	int byte = next_byte(loader->file);
	if (byte == EOF || loader->fault != NULL)
		return NULL;
	for (; byte != EOF && byte != '\n' && byte != '\0' && length < capacity - 1; length++) {
		line[length] = (char)byte;
		byte = next_byte(loader->file);
	}
	line[length] = '\0';
	if (++loader->line > FILE_LIMIT_LINES)
		loader->fault = "the file is too long to be a configuration";
	else if (byte == '\0')
		loader->fault = "this is not UTF-8 text; save the file as UTF-8";
	else if (byte != EOF && byte != '\n')
		loader->fault = "the line is over 8 KiB long; give a list's key on several lines";
	else
		note_shape(loader, line);
	return loader->fault == NULL ? line : NULL;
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

static int add_entry(void *context, const char *section, const char *key, const char *value) {
	struct loader *loader = context;
	struct config_entry *entry =
		malloc(sizeof(*entry) + strlen(section) + strlen(key) + strlen(value) + 3);
	if (entry == NULL) {
		loader->fault = "out of memory";
		return false;
	}
	*entry = (struct config_entry){.section_line = loader->section_line, .line = loader->line};
	char *key_copy = copy_name(entry->storage, section, '_');
	char *value_copy = copy_name(key_copy, key, '-');
	entry->quoted = copy_value(value_copy, value);
	entry->section = entry->storage;
	entry->key = key_copy;
	entry->value = value_copy;
	*loader->tail = entry;
	loader->tail = &entry->next;
	return true;
}

static int parse(struct loader *loader) {
	ini_max_line = LINE_LIMIT_BYTES + 1;
	ini_allow_multiline = false; // an indented key is a key
	ini_allow_inline_comments = false; // inih would also find them between quotes
	return ini_parse_stream(read_line, loader, add_entry, loader);
}

int config_load(struct config *config, const char *path, struct error *error) {
	*config = (struct config){.path = path};
	struct loader loader = {.file = fopen(path, "re"), .tail = &config->entries};
	int bad_line = loader.file != NULL ? parse(&loader) : 0;
	int failure = loader.file == NULL || ferror(loader.file) ? errno : 0;
	if (loader.file != NULL)
		fclose(loader.file);
	if (failure != 0)
		return error_set(error, -failure, "cannot read %s: %s; check --config", path,
				 strerror(failure));
	if (loader.fault != NULL)
		return config_refuse(config, loader.line, error, "%s", loader.fault);
	if (bad_line != 0)
		return config_refuse(config, (unsigned)bad_line, error,
				     "expected 'key = value', '[section]' or a comment");
	return 0;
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
	if (config_check_value(entry, table, row, error) < 0 ||
	    option_assign(row, settings, entry->value, error) < 0)
		return config_blame(config, entry->line, error);
	return 0;
}
