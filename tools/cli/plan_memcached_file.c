// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/plan_memcached_file.h"

#include "common/config/control_settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#define FILE_LIMIT_BYTES (64 * KIBIBYTE)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define SPACES " \t\v\f"

// The variables of Red Hat's and SUSE's service units, in the order in which those pass them.
static const struct {
	const char *name, *flag;
} variables[] = {
	{"PORT", "-p"},    {"USER", "-u"},  {"MEMCACHED_USER", "-u"}, {"CACHESIZE", "-m"},
	{"MAXCONN", "-c"}, {"OPTIONS", ""}, {"MEMCACHED_PARAMS", ""},
};

struct assignment {
	const char *value; // NULL if there is none
	unsigned line;
};

void memcached_file_drop(struct memcached_file *file, const char *what, const char *reason) {
	buffer_append(&file->dropped, SPAN("#   "));
	buffer_append_escaped(&file->dropped, span_of(what));
	buffer_append(&file->dropped, SPAN(": "));
	buffer_append_escaped(&file->dropped, span_of(reason));
	buffer_append(&file->dropped, SPAN("\n"));
}

int memcached_file_blame(const struct memcached_file *file, unsigned line, struct error *error) {
	return config_blame(&(struct config){.path = file->path}, line, error);
}

// Splits a text as the shell does. The words last as long as the file. Returns their number.
static int split(struct memcached_file *file, const char *text, char ***words,
		 struct error *error) {
	if (strpbrk(text, "$`") != NULL)
		return error_set(error, -EINVAL,
				 "variables and commands are not expanded; write the value");
	if (file->split_count == ARRAY_LENGTH(file->splits))
		return error_set(error, -E2BIG, "over %zu lines with settings", file->split_count);
	wordexp_t *result = &file->splits[file->split_count];
	if (wordexp(text, result, WRDE_NOCMD) != 0)
		return error_set(error, -EINVAL,
				 "a quote is not closed, or one of |&;<>(){} is outside quotes");
	file->split_count++;
	*words = result->we_wordv;
	return (int)result->we_wordc;
}

static int read_flags(struct memcached_file *file, const char *flag, const char *text,
		      unsigned line, struct error *error) {
	char *words = NULL;
	if (asprintf(&words, "memcached %s %s", flag, text) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	char **argv;
	int count = split(file, words, &argv, error);
	free(words);
	if (count < 0)
		return count;
	// The parser would print the server's help, and exit.
	for (int i = 1; i < count; i++)
		if (strcmp(argv[i], "-h") == 0 || span_starts_with(span_of(argv[i]), SPAN("--h")))
			return error_set(error, -EINVAL, "memcached would only print its help");
	struct command_line given;
	int status = options_scan((const struct option_table *[]){&control_options, NULL}, count,
				  argv, &given, error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < given.count; i++) {
		if (file->flags.count == COMMAND_LINE_LIMIT)
			return error_set(error, -E2BIG, "over %d flags", COMMAND_LINE_LIMIT);
		file->lines[file->flags.count] = line;
		file->flags.given[file->flags.count++] = given.given[i];
	}
	return 0;
}

static int read_assignment(struct memcached_file *file, char *text, unsigned line,
			   struct assignment *assignments, struct error *error) {
	const char *name = strsep(&text, "=");
	for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
		if (strcmp(name, variables[i].name) != 0)
			continue;
		char **words;
		int count = split(file, text, &words, error);
		if (count < 0)
			return count;
		// systemd also takes several words without quotes.
		const char *value = count == 1 ? words[0] : text;
		assignments[i] =
			(struct assignment){count > 0 && *value != '\0' ? value : NULL, line};
		return 0;
	}
	memcached_file_drop(file, name, "memcached's service unit does not use it");
	return 0;
}

static bool is_assignment(const char *text) {
	size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
	return length > 0 && text[length] == '=';
}

// A comment begins with any # that has no backslash before it.
static char *trim(char *text) {
	char *end = text;
	while (*end != '\0' && (*end != '#' || (end > text && end[-1] == '\\')))
		end++;
	while (end > text && isspace((unsigned char)end[-1]))
		end--;
	*end = '\0';
	return text + strspn(text, SPACES);
}

static int read_line(struct memcached_file *file, char *text, unsigned line,
		     struct assignment *assignments, struct error *error) {
	text = trim(text);
	if (span_starts_with(span_of(text), SPAN("export ")))
		text += strlen("export ");
	if (is_assignment(text))
		return read_assignment(file, text, line, assignments, error);
	if (span_starts_with(span_of(text), SPAN("logfile")))
		memcached_file_drop(file, "logfile",
				    "memlane logs to standard error, and so to the journal");
	else if (text[0] == '-' && (text[1] == 'd' || text[1] == 'h'))
		memcached_file_drop(file, text, "Debian's start scripts skip this whole line too");
	else if (text[0] == '-')
		return read_flags(file, "", text, line, error);
	else if (text[0] != '\0')
		return error_set(error, -EINVAL, "expected a flag such as '-m 64', or NAME=VALUE");
	return 0;
}

static int read_text(struct memcached_file *file, char *rest, struct error *error) {
	struct assignment assignments[ARRAY_LENGTH(variables)] = {0};
	for (char *space = rest; (space = strstr(space, NO_BREAK_SPACE)) != NULL;)
		memset(space, ' ', strlen(NO_BREAK_SPACE));
	if (span_starts_with(span_of(rest), SPAN(BYTE_ORDER_MARK)))
		rest += strlen(BYTE_ORDER_MARK);
	for (unsigned line = 1; rest != NULL; line++) {
		bool ends_in_crlf = strncmp(rest + strcspn(rest, "\r\n"), "\r\n", 2) == 0;
		char *text = strsep(&rest, "\r\n");
		if (ends_in_crlf && rest != NULL)
			rest++;
		if (read_line(file, text, line, assignments, error) < 0)
			return memcached_file_blame(file, line, error);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
		if (assignments[i].value != NULL &&
		    read_flags(file, variables[i].flag, assignments[i].value, assignments[i].line,
			       error) < 0)
			return memcached_file_blame(file, assignments[i].line, error);
	return 0;
}

int memcached_file_read(struct memcached_file *file, const char *path, struct error *error) {
	char text[FILE_LIMIT_BYTES + 1];
	file->path = path;
	file->dropped = buffer_growing(SIZE_MAX);
	FILE *stream = fopen(path, "re");
	size_t length = stream != NULL ? fread(text, 1, FILE_LIMIT_BYTES, stream) : 0;
	int failure = stream == NULL || ferror(stream) ? errno : 0;
	if (stream != NULL)
		fclose(stream);
	if (failure != 0)
		return error_set(error, -failure, "cannot read %s: %s", path, strerror(failure));
	if (length == FILE_LIMIT_BYTES)
		return error_set(error, -EFBIG, "%s is too long to be memcached's settings", path);
	if (memchr(text, '\0', length) != NULL)
		return error_set(error, -EINVAL, "%s is not UTF-8 text; save it as UTF-8", path);
	text[length] = '\0';
	int status = read_text(file, text, error);
	if (status == 0 && file->flags.count == 0)
		return error_set(error, -EINVAL, "%s has none of memcached's settings", path);
	return status;
}

void memcached_file_free(struct memcached_file *file) {
	buffer_free(&file->dropped);
	for (size_t i = 0; i < file->split_count; i++)
		wordfree(&file->splits[i]);
}
