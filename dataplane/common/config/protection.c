// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/protection.h"

#include "common/base/buffer.h"
#include "common/config/security_settings.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#define KEPT_LIMIT_BYTES MEBIBYTE

// The words are found in values too, as in `listen = mtls:HOST` and `extended = ssl_key=FILE`.
static bool has_protecting_word(const char *text) {
	static const char *const words[] = {"ssl", "tls", "sasl", "auth", "passw", "allow"};
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		if (strcasestr(text, words[i]) != NULL)
			return true;
	return false;
}

static bool has_misspelt_key(const char *line) {
#define NAME(name, ...) name,
	static const char *const names[] = {"udp-allow", SECURITY_OPTIONS(NAME)};
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (option_name_is_near(option_name_of(line).text, names[i]))
			return true;
	return false;
}

// A line that was taken from memcached's own file is a flag, such as -Z.
static bool may_protect(const char *line) {
	return line[0] != '#' && line[0] != ';' &&
	       (line[0] == '-' || has_protecting_word(line) || has_misspelt_key(line));
}

// Ends the line that begins at `start`, and drops it unless it may protect.
static void end_line(struct buffer *lines, size_t start) {
	buffer_append(lines, (struct span){"", 1});
	if (!lines->overflowed && !may_protect(lines->data + start))
		buffer_truncate(lines, start);
}

// The NULs of UTF-16 are left out, and so are an indent and a byte order mark.
static bool read_protecting_lines(int file, struct buffer *lines) {
	unsigned char block[BUFSIZ];
	size_t start = 0;
	ssize_t count;
	for (off_t offset = 0; (count = pread(file, block, BUFSIZ, offset)) > 0; offset += count) {
		for (const unsigned char *next = block; next < block + count; next++) {
			if (*next == '\n' || *next == '\r') {
				end_line(lines, start);
				start = lines->length;
			} else if (lines->length > start ? *next != '\0' : isgraph(*next)) {
				buffer_append(lines, (struct span){(const char *)next, 1});
			}
		}
	}
	end_line(lines, start);
	return count == 0 && !lines->overflowed;
}

bool protection_is_same(int left, int right) {
	struct buffer lefts = buffer_growing(KEPT_LIMIT_BYTES), rights = lefts;
	bool is_same = read_protecting_lines(left, &lefts) &&
		       read_protecting_lines(right, &rights) &&
		       span_equal(buffer_span(&lefts), buffer_span(&rights));
	buffer_free(&lefts);
	buffer_free(&rights);
	return is_same;
}
