// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/password_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")

static bool is_blank(char byte) {
	return byte == ' ' || byte == '\t';
}

// A line ends in LF, CRLF or CR.
static struct span take_line(struct span *text) {
	struct span line = {text->data, 0};
	while (line.length < text->length && text->data[line.length] != '\n' &&
	       text->data[line.length] != '\r')
		line.length++;
	*text = span_skip(*text, line.length);
	*text = span_skip(*text, span_starts_with(*text, SPAN("\r\n")) ? 2 : MIN(text->length, 1));
	return line;
}

static bool is_empty_or_comment(struct span line) {
	while (line.length > 0 && is_blank(line.data[0]))
		line = span_skip(line, 1);
	return line.length == 0 || line.data[0] == '#';
}

// Returns what is wrong with the entry, or NULL. A space at a password's edge is more often a slip
// than meant, and would lock clients out with no hint why.
static const char *check_entry(struct span user, struct span password) {
	if (user.length == 0 || password.length == 0)
		return "a line is USER:PASSWORD, and neither may be empty";
	if (user.length + 1 + password.length > PASSWORD_LINE_LIMIT_BYTES)
		return "the line is over 1 KiB long";
	if (memchr(user.data, ' ', user.length) || memchr(user.data, '\t', user.length))
		return "a user's name has no spaces; remove them";
	if (is_blank(password.data[0]) || is_blank(password.data[password.length - 1]))
		return "the password begins or ends with a space; remove it";
	return NULL;
}

static int visit_entries(const char *path, struct span text, password_visitor *visit, void *context,
			 struct error *error) {
	if (text.length > PASSWORD_FILE_LIMIT_BYTES)
		return error_set(error, -EFBIG, "%s is over 64 KiB, too long for a password file",
				 path);
	if (memchr(text.data, '\0', text.length) != NULL)
		return error_set(error, -EINVAL,
				 "%s is not UTF-8 text; write lines of USER:PASSWORD", path);
	if (span_starts_with(text, BYTE_ORDER_MARK))
		text = span_skip(text, BYTE_ORDER_MARK.length);
	bool has_entry = false;
	for (unsigned number = 1; text.length > 0; number++) {
		struct span rest = take_line(&text);
		if (is_empty_or_comment(rest))
			continue;
		struct span user = span_take_until(&rest, SPAN(":"));
		const char *mistake = check_entry(user, rest);
		if (mistake != NULL)
			return error_set(error, -EINVAL, "%s:%u: %s", path, number, mistake);
		visit(context, user, rest);
		has_entry = true;
	}
	return has_entry ? 0 : error_set(error, -EINVAL, "%s has no line of USER:PASSWORD", path);
}

int password_file_read(const char *path, password_visitor *visit, void *context,
		       struct error *error) {
	FILE *file = fopen(path, "re");
	if (file == NULL)
		return error_set(error, -errno, "cannot read the password file %s: %m", path);
	// Unbuffered, so that the only copy is the one that is wiped.
	setvbuf(file, NULL, _IONBF, 0);
	char *text = malloc(PASSWORD_FILE_LIMIT_BYTES + 1);
	size_t length = text != NULL ? fread(text, 1, PASSWORD_FILE_LIMIT_BYTES + 1, file) : 0;
	int status =
		text == NULL || ferror(file)
			? error_set(error, -errno, "cannot read the password file %s: %m", path)
			: visit_entries(path, (struct span){text, length}, visit, context, error);
	if (text != NULL)
		explicit_bzero(text, length);
	free(text);
	fclose(file);
	return status;
}
