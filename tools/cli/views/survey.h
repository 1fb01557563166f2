// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Puts one question to all the targets at once, each on a thread of its own, so that a dead or slow
// server of a cluster does not hold up the rest.

#pragma once

#include "cli/stats.h"
#include "cli/targets.h"

#include <pthread.h>

struct survey_settings {
	struct target_choice targets;
	double timeout_s;
};

// Rows for a table whose settings hold a struct survey_settings at the offset `base`.
// clang-format off
#define SURVEY_OPTION_ROWS(base) \
	TARGET_OPTION_ROWS((base) + offsetof(struct survey_settings, targets)), \
	{"timeout", 0, OPTION_REAL, (base) + offsetof(struct survey_settings, timeout_s), "SECONDS", \
	 "2", 0, 3600, "with --cluster: go on without a server that takes longer, 0.1 at least"}
// clang-format on

struct question {
	// Fills the object `answer`. It runs on many threads at once.
	int (*ask)(const void *context, struct remote *remote, json_t *answer, struct error *error);
	const void *context;
	// The answer may take a walk of the whole cache. The timeout then covers only the wait for
	// a sign of life.
	bool is_long;
};

struct survey_result {
	int status; // -ETIMEDOUT if the server is late
	struct error error;
	json_t *answer; // NULL unless the status is 0. It lasts until the next survey_ask().
};

// Zero it to start.
struct survey {
	struct targets targets;
	struct question question;
	uint64_t timeout_ms;
	struct survey_result *results; // one for each target; writer: survey_ask()
	struct inquiry *inquiries; // likewise
	pthread_mutex_t lock; // guards the inquiries' stages
	pthread_cond_t has_changed;
};

int survey_open(struct survey *survey, const struct survey_settings *settings,
		struct question question, struct error *error);

// Asks each server that is not still busy with an earlier round, and fills the results. It waits
// only for those that were in time in the last round; the others' answers count when they come.
void survey_ask(struct survey *survey);

// Returns `exit_status`. But the thread of a late server cannot be stopped, and uses the survey, so
// if there is one this ends the process with that status. Flush the output first.
int survey_close(struct survey *survey, int exit_status);

static inline bool survey_is_of_cluster(const struct survey *survey) {
	return survey->targets.config != NULL;
}

// An object with `server` and `state`, and with `error` unless the state is "up".
json_t *survey_entry(const struct survey *survey, size_t index);

// The exit status for an array of such entries: EXIT_FAILURE if any has an error.
int entries_exit_status(const json_t *entries);

// Appends their errors, and says that the sums leave those servers out.
void entries_describe_errors(struct buffer *text, const json_t *entries);

// Makes the group a member of `answer`. If the server refuses it, the member has no figures.
int read_group_if_allowed(const struct stats_group *group, struct remote *remote, json_t *answer,
			  const char *member, struct error *error);
