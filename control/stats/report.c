// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A report's life, and the table of the groups of `stats`.

#include "stats/state.h"

#include <errno.h>
#include <stdlib.h>

// A client that stops reading keeps its report open, and an audit is a quarter of a megabyte. Large
// reports are refused past this sum; small ones cost less than the connections that hold them.
#define OPEN_LIMIT_BYTES (4 * MEBIBYTE)
#define SMALL_REPORT_BYTES KIBIBYTE

static size_t charged_bytes(size_t size_bytes) {
	return size_bytes > SMALL_REPORT_BYTES ? size_bytes : 0;
}

int report_create(struct reports *reports, size_t size_bytes,
		  bool (*step)(struct report *report, const struct report_turn *turn),
		  struct report **report) {
	size_t charge = charged_bytes(size_bytes);
	size_t earlier = atomic_fetch_add(&reports->open_bytes, charge);
	*report =
		charge == 0 || earlier + charge <= OPEN_LIMIT_BYTES ? calloc(1, size_bytes) : NULL;
	if (*report == NULL) {
		reports->open_bytes -= charge;
		return -ENOMEM;
	}
	**report = (struct report){.reports = reports, .size_bytes = size_bytes, .step = step};
	return 0;
}

bool report_step(struct report *report, struct cache_worker *worker, const struct stat_sink *sink,
		 struct buffer *lines) {
	return report->step(report, &(struct report_turn){worker, sink, lines});
}

void report_close(struct report *report) {
	if (report != NULL)
		report->reports->open_bytes -= charged_bytes(report->size_bytes);
	free(report);
}

void report_walk(struct report *report, struct cache_worker *worker,
		 void (*visit)(void *report, const struct cache_sighting *sighting)) {
	for (size_t i = 0; i < REPORT_STEP_BUCKETS && !report->cursor.finished; i++)
		cache_walk_step(worker, &report->cursor, visit, report);
}

static void stats_conns(struct reports *reports, const struct report_turn *turn) {
	reports->facts.connections(reports->facts.server, turn->sink);
}

// A group either prints in one step or opens a report of its own.
static const struct group {
	const char *name;
	void (*print)(struct reports *reports, const struct report_turn *turn);
	int (*open)(struct reports *reports, struct report **report);
} groups[] = {
	{"", .print = stats_general},         {"settings", .print = stats_settings},
	{"items", .print = stats_items},      {"slabs", .print = stats_slabs},
	{"conns", .print = stats_conns},      {"pools", .print = stats_pools},
	{"udp", .print = stats_udp},          {"hot", .print = stats_hot},
	{"queues", .print = stats_queues},    {"ports", .print = stats_ports},
	{"sizes", .open = report_open_sizes}, {"audit", .open = report_open_audit},
};

struct group_report {
	struct report report;
	const struct group *group;
};

static bool print_group(struct report *report, const struct report_turn *turn) {
	((struct group_report *)report)->group->print(report->reports, turn);
	return true;
}

static int open_group(struct reports *reports, const struct group *group, struct report **report) {
	if (group->open != NULL)
		return group->open(reports, report);
	int status = report_create(reports, sizeof(struct group_report), print_group, report);
	if (status == 0)
		((struct group_report *)*report)->group = group;
	return status;
}

int report_open_stats(struct reports *reports, struct span arguments, struct report **report) {
	struct span name = span_take_word(&arguments);
	for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
		if (span_equal(name, span_of(groups[i].name)))
			return open_group(reports, &groups[i], report);
	return -ENOENT;
}
