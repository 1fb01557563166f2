// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What `memlane audit` and `memlane hot` share. Each gets a report, a JSON object, from one server
// or from all of a cluster, and prints it for a person or as it is. A cluster's report has the form
// of one server's, and also each server's own report in `servers`.

#pragma once

#include "cli/views/survey.h"

struct report_command {
	const char *name; // "memlane audit"
	const char *summary;
	// Fills the report. -EREMOTEIO if the server refuses.
	int (*read)(struct remote *remote, json_t *report, struct error *error);
	bool walks_cache;
	// Adds up a survey's entries, each of which has its server's report merged into it.
	json_t *(*sum)(const json_t *entries);
	// Derives what it must from all the rows, and keeps the first `count` of each kind.
	void (*finish)(json_t *report, size_t count);
	void (*describe)(struct buffer *text, const json_t *report);
};

// Returns the exit status.
int report_main(const struct report_command *command, int argc, char **argv);
