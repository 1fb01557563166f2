// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/scan.h"

#include "sync/delivery/dispatch.h"

#include <errno.h>
#include <inttypes.h>

#define CHUNK_ROWS 500
#define FIRST_CHUNK_ROWS 8
#define CHUNK_BYTES (4 * MEBIBYTE)

struct scan {
	struct queues *queues;
	const struct rule *rule;
	struct collector collector;
	uint64_t rows;
	uint64_t expected_rows;
	uint64_t widest_row_bytes; // in the last chunk
	struct log_limit reports;
};

int scan_add_row(struct scan *scan, const struct span *row, struct error *error) {
	uint64_t bytes = 0;
	for (size_t i = 0; i < scan->rule->column_count; i++)
		bytes += row[i].length;
	scan->widest_row_bytes = MAX(scan->widest_row_bytes, bytes);
	buffer_truncate(&scan->collector.changes, 0);
	rule_apply(scan->rule, NULL, row, &scan->collector);
	scan->rows++;
	scan->queues->counters->bootstrap_rows_total++;
	return dispatch_changes(scan->queues, &scan->collector, NULL, false, error);
}

// A chunk is held in memory whole, and its rows must be stored within seconds of the query. So it
// has fewer rows if they are wide, and no more than bootstrap-rate allows in a tenth of a second.
static uint64_t chunk_rows(const struct scan *scan) {
	uint64_t fitting = scan->rows == 0 ? FIRST_CHUNK_ROWS
					   : howmany(CHUNK_BYTES, MAX(scan->widest_row_bytes, 1));
	uint64_t paced = howmany(scan->rule->bootstrap_rate, 10);
	return MIN(fitting, MIN(paced, CHUNK_ROWS));
}

static void show_progress(struct scan *scan) {
	uint64_t percent = MIN(100 * scan->rows / MAX(scan->expected_rows, 1), 99);
	scan->queues->counters->bootstrap_percent = percent;
	if (log_limit_allows(&scan->reports))
		log_info("%s: scanned %" PRIu64 " of about %" PRIu64 " rows (%" PRIu64 "%%)",
			 scan->rule->name, scan->rows, MAX(scan->expected_rows, scan->rows),
			 percent);
}

static int queue_chunks(struct scan *scan, scan_chunk_reader *read_chunk, void *context,
			struct error *error) {
	for (bool has_more = true; has_more;) {
		uint64_t rows_before = scan->rows, limit = chunk_rows(scan);
		scan->widest_row_bytes = 0;
		queues_set_chunk_open(scan->queues, true);
		scan->collector.read_ms = clock_steady_ms();
		int status = read_chunk(context, scan, limit, error);
		queues_set_chunk_open(scan->queues, false);
		if (status < 0)
			return status;
		has_more = scan->rows - rows_before == limit;
		show_progress(scan);
		uint64_t due_ms = scan->collector.read_ms +
				  (scan->rows - rows_before) * 1000 / scan->rule->bootstrap_rate;
		uint64_t now_ms = clock_steady_ms();
		if (!sleep_unless_shutdown(&scan->queues->shutdown, MAX(due_ms, now_ms) - now_ms))
			return -ECANCELED;
	}
	return queues_await_scan(scan->queues);
}

int scan_table(struct queues *queues, const struct rule *rule, uint64_t expected_rows,
	       scan_chunk_reader *read_chunk, void *context, struct error *error) {
	struct scan scan = {queues, rule, collector_make(queues->counters),
			    .expected_rows = expected_rows};
	scan.collector.is_scan = true;
	uint64_t start_ms = clock_steady_ms();
	int status = queue_chunks(&scan, read_chunk, context, error);
	uint64_t took_ms = clock_steady_ms() - start_ms;
	if (status == 0)
		log_info("%s: scan finished: %" PRIu64 " rows in %.1f s", rule->name, scan.rows,
			 (double)took_ms / 1000);
	if (rule->bootstrap_period_s != 0 && took_ms > rule->bootstrap_period_s * 1000)
		log_warning("%s: a scan outlasts bootstrap-period; raise that or bootstrap-rate",
			    rule->name);
	collector_free(&scan.collector);
	return status;
}
