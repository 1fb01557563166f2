// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats audit`: what the cache holds and what it has evicted, by key prefix.

#include "stats/state.h"

// A long walk says how far it has come, so that the client can tell it from a dead server.
#define PROGRESS_INTERVAL_MS 1000

struct audit {
	struct report report;
	uint64_t progress_due_ms;
	struct census census;
	struct census_summary summary;
};

static void count_item(void *context, const struct cache_sighting *sighting) {
	struct audit *audit = context;
	struct census_figures figures = {
		.items = 1,
		.bytes = item_total_bytes(sighting->item),
		.without_ttl = item_deadline_s(sighting->item) == DEADLINE_NEVER,
	};
	census_count(&audit->census, item_key(sighting->item), &figures);
}

static void print_figures(const struct stat_sink *sink, const struct census_figures *figures) {
	stat_number(sink, "items", figures->items);
	stat_number(sink, "bytes", figures->bytes);
	stat_number(sink, "without_ttl", figures->without_ttl);
	stat_number(sink, "evicted", figures->evicted);
}

static void print_row(const struct stat_sink *sink, const struct census_entry *row) {
	const char *role = prefix_role(census_prefix(row));
	stat_escaped(sink, "prefix", census_prefix(row));
	print_figures(sink, &row->figures);
	if (role != NULL)
		stat_text(sink, "role", role);
}

static void print_audit(struct audit *audit, const struct stat_sink *sink) {
	struct stat_scope scope;
	census_summarize(&audit->census, &audit->summary);
	print_figures(stat_scope_open(&scope, sink, "total:"), &audit->census.total);
	for (size_t i = 0; i < audit->summary.row_count; i++)
		print_row(stat_scope_open(&scope, sink, "%zu:", i + 1), &audit->summary.rows[i]);
	print_figures(stat_scope_open(&scope, sink, "other:"), &audit->summary.other);
}

static bool audit_step(struct report *report, const struct report_turn *turn) {
	struct audit *audit = (struct audit *)report;
	if (report->cursor.finished) {
		print_audit(audit, turn->sink);
		return true;
	}
	report_walk(report, turn->worker, count_item);
	uint64_t now_ms = clock_steady_ms();
	if (now_ms >= audit->progress_due_ms) {
		audit->progress_due_ms = now_ms + PROGRESS_INTERVAL_MS;
		stat_number(turn->sink, "scanned", audit->census.total.items);
	}
	return false;
}

int report_open_audit(struct reports *reports, struct report **report) {
	int status = report_create(reports, sizeof(struct audit), audit_step, report);
	if (status < 0)
		return status;
	struct audit *audit = (struct audit *)*report;
	audit->progress_due_ms = clock_steady_ms() + PROGRESS_INTERVAL_MS;
	evictions_merge_into(&reports->evictions, &audit->census);
	return 0;
}
