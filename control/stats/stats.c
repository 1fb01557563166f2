// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Opens a report of the kind that a command asks for, and takes it through its steps. A report
// belongs to one session, and needs no lock.

#include "stats/stats.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"
#include "stats/audit.h"
#include "stats/item_sizes.h"
#include "stats/key_dump.h"

#include <errno.h>
#include <stdlib.h>

// A client that stops reading keeps its report open, and an audit's tables take a quarter of a
// megabyte. So reports with tables are refused past this sum. The others cost less than the
// connections that hold them.
#define TABLES_LIMIT_BYTES (4 * MEBIBYTE)
// A step of a walk ends after this many buckets, which is about 16 keys, or this much output. It
// counts as one request of its connection's turn, so it must not cost much more than one: the
// worker's other connections wait until the turn is over.
#define STEP_BUCKETS 4
#define STEP_BYTES (16 * KIBIBYTE)

struct stats {
	struct stats_source source;
	struct eviction_counts evictions;
	_Atomic size_t table_bytes; // of all open reports; writer: any worker
};

enum report_kind {
	REPORT_GROUP,
	REPORT_DUMP,
	REPORT_SIZES,
	REPORT_AUDIT
};

struct report {
	struct stats *stats;
	enum report_kind kind;
	stats_printer *print_group; // for REPORT_GROUP
	struct key_dump dump; // for REPORT_DUMP
	struct cache_cursor cursor;
	size_t table_bytes;
	max_align_t tables[]; // a struct item_sizes, a struct audit, or nothing
};

struct stats *stats_create(void) {
	struct stats *stats = calloc(1, sizeof(*stats));
	if (stats == NULL || (stats->source.sizing = sizing_create()) == NULL) {
		free(stats);
		return NULL;
	}
	eviction_counts_init(&stats->evictions);
	watch_init(&stats->source.watch);
	detail_init(&stats->source.detail);
	return stats;
}

void stats_start(struct stats *stats, struct cache *cache, const struct server_stats_hooks *hooks) {
	struct stats_source *source = &stats->source;
	source->cache = cache;
	source->server = *hooks;
	source->started_ms = clock_steady_ms();
	baseline_start(&source->baseline, cache);
	sizing_start(source->sizing, cache);
	samples_start(&source->samples, cache, &source->watch, &source->detail);
}

void stats_destroy(struct stats *stats) {
	if (stats != NULL)
		sizing_destroy(stats->source.sizing);
	free(stats);
}

struct stats_source *stats_source(struct stats *stats) {
	return &stats->source;
}

void stats_note_evicted(void *context, struct cache_worker *worker, const struct item *item,
			bool was_fetched) {
	struct stats *stats = context;
	eviction_counts_add(&stats->evictions, item_key(item));
	if (!watch_wants(&stats->source.watch, WATCH_EVICTIONS))
		return;
	const struct reader *reader = cache_worker_reader(worker);
	struct watch_event event = {
		.kind = WATCH_EVICTIONS,
		.ttl_s = reader_ttl_s(reader, item),
		.age_s = cache_age_s(worker, item),
		.was_fetched = was_fetched,
	};
	reader_describe(reader, item_key(item), KEY_DELETE, item, &event.request);
	watch_publish(&stats->source.watch, &event);
}

void stats_start_detail(struct stats *stats, char delimiter) {
	stats->source.detail.delimiter = delimiter;
	stats->source.detail.is_on = true;
}

bool stats_switch_detail(struct stats *stats, struct span word) {
	bool is_on = span_equal(word, SPAN("on"));
	if (!is_on && !span_equal(word, SPAN("off")))
		return false;
	// The lcores' reads from before the switch are counted, or not, by the old setting.
	samples_collect(&stats->source.samples);
	stats->source.detail.is_on = is_on;
	return true;
}

void stats_dump_detail(struct stats *stats, struct buffer *lines) {
	samples_collect(&stats->source.samples);
	detail_dump(&stats->source.detail, lines);
}

void stats_reset(struct stats *stats, struct cache_worker *worker) {
	baseline_reset(&stats->source.baseline, worker);
	eviction_counts_reset(&stats->evictions);
	sizing_reset(stats->source.sizing);
	samples_reset(&stats->source.samples);
	detail_reset(&stats->source.detail);
}

void stats_reset_pools(struct stats *stats) {
	baseline_reset_pools(&stats->source.baseline, stats->source.cache);
}

void stats_tick(struct stats *stats) {
	sizing_tick(stats->source.sizing);
	samples_collect(&stats->source.samples);
}

// Copies `start` to the heap, with zeroed tables behind it.
static int open_report(const struct report *start, struct report **report) {
	size_t bytes = start->table_bytes;
	size_t earlier = atomic_fetch_add(&start->stats->table_bytes, bytes);
	bool fits = bytes == 0 || earlier + bytes <= TABLES_LIMIT_BYTES;
	*report = fits ? calloc(1, sizeof(*start) + bytes) : NULL;
	if (*report == NULL) {
		start->stats->table_bytes -= bytes;
		return -ENOMEM;
	}
	**report = *start;
	return 0;
}

void report_close(struct report *report) {
	if (report == NULL)
		return;
	ASSERT(report->stats->table_bytes >= report->table_bytes);
	report->stats->table_bytes -= report->table_bytes;
	free(report);
}

int report_open_stats(struct stats *stats, struct span arguments, struct report **report) {
	struct span name = span_take_word(&arguments);
	struct report start = {stats, REPORT_GROUP, .print_group = stats_find_group(name)};
	if (span_equal(name, SPAN("sizes"))) {
		start.kind = REPORT_SIZES;
		start.table_bytes = sizeof(struct item_sizes);
	} else if (span_equal(name, SPAN("audit"))) {
		start.kind = REPORT_AUDIT;
		start.table_bytes = sizeof(struct audit);
	} else if (start.print_group == NULL) {
		return -ENOENT;
	}
	int status = open_report(&start, report);
	if (status == 0 && start.kind == REPORT_AUDIT)
		audit_start((struct audit *)(*report)->tables, &stats->evictions);
	return status;
}

static int open_dump(struct stats *stats, enum dump_format format, struct span arguments,
		     struct report **report) {
	struct report start = {stats, .kind = REPORT_DUMP};
	return key_dump_init(&start.dump, format, arguments) ? open_report(&start, report)
							     : -EINVAL;
}

int report_open_cachedump(struct stats *stats, struct span arguments, struct report **report) {
	return open_dump(stats, DUMP_CACHEDUMP, arguments, report);
}

int report_open_metadump(struct stats *stats, struct span arguments, struct report **report) {
	return open_dump(stats, DUMP_METADUMP, arguments, report);
}

int report_open_mgdump(struct stats *stats, struct span arguments, struct report **report) {
	return open_dump(stats, DUMP_MGDUMP, arguments, report);
}

static void walk(struct report *report, struct cache_worker *worker, const struct buffer *lines,
		 void (*visit)(void *context, const struct cache_walk_item *visited),
		 void *context) {
	size_t full = lines->length + STEP_BYTES;
	for (size_t i = 0; i < STEP_BUCKETS && lines->length < full && !report->cursor.finished;
	     i++)
		cache_walk_step(worker, &report->cursor, visit, context);
}

bool report_step(struct report *report, struct cache_worker *worker,
		 const struct stat_writer *writer, struct buffer *lines) {
	ASSERT(thread_is_online());
	void *tables = report->tables;
	switch (report->kind) {
	case REPORT_GROUP:
		report->print_group(&report->stats->source, worker, writer);
		return true;
	case REPORT_DUMP:
		if (!key_dump_begin_step(&report->dump, worker, lines))
			return true;
		walk(report, worker, lines, key_dump_visit, &report->dump);
		return report->cursor.finished || report->dump.lines_left == 0;
	case REPORT_SIZES:
		if (report->cursor.finished)
			return item_sizes_print_some(tables, writer);
		walk(report, worker, lines, item_sizes_visit, tables);
		break;
	case REPORT_AUDIT:
		if (report->cursor.finished) {
			audit_print(tables, writer);
			return true;
		}
		walk(report, worker, lines, audit_visit, tables);
		audit_print_progress(tables, writer);
		break;
	}
	return false;
}

const char *report_last_line(const struct report *report) {
	return report->kind == REPORT_DUMP && report->dump.format == DUMP_MGDUMP ? "EN" : "END";
}
