// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reading and writing an INI file whose keys are the names in option tables.

#pragma once

#include "common/base/options.h"
#include "common/base/span.h"

#include <stdio.h>

// The section and the key are in lower case, and the key has dashes for underscores.
struct config_entry {
	struct config_entry *next;
	const char *section;
	const char *key;
	const char *value;
	unsigned section_line;
	unsigned line;
	bool quoted; // the file had quotes around the value
	char storage[];
};

// Zero it to start. Settings refer to its texts, so it must outlive them.
struct config {
	const char *path;
	struct config_entry *entries; // in the file's order
};

// End it with config_free(), also after a failure.
int config_load(struct config *config, const char *path, struct error *error);
void config_free(struct config *config);

// Stores an entry in the field that `table` has for its key.
int config_assign(const struct config *config, const struct config_entry *entry,
		  const struct option_table *table, void *settings, struct error *error);

// Puts the file and the line in front of the error's text, and returns -EINVAL.
int config_blame(const struct config *config, unsigned line, struct error *error);

// The same, for the line that holds this very text. The error stays as it is if a flag gave it.
int config_blame_value(const struct config *config, const char *value, struct error *error);

#define config_refuse(config, line, error, ...) \
	(error_describe((error), __VA_ARGS__), config_blame((config), (line), (error)))

// Writes a line that config_load() reads back to the same value.
void config_print_text(FILE *stream, const char *key, struct span value);

// A line for the row's field, or one for each value of a list. A comment says if it is not set.
void config_print_row(FILE *stream, const struct option_row *row, const void *settings);
