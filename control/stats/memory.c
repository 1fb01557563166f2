// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats items`, `stats slabs` and `stats pools`: where the memory is.

#include "stats/slab_ids.h"
#include "stats/state.h"

// The classes that share a slab id, added up.
struct slab_report {
	struct class_report sum; // with the sizes of the largest chunk
	uint64_t chunks;
	uint64_t hits;
};

static void add_class(struct slab_report *slab, const struct class_report *class) {
	struct class_report *sum = &slab->sum;
	if (class->chunk_bytes > sum->chunk_bytes) {
		sum->chunk_bytes = class->chunk_bytes;
		sum->chunks_per_page = class->chunks_per_page;
	}
	slab->chunks += class->pages * class->chunks_per_page;
	sum->pages += class->pages;
	sum->free_chunks += class->free_chunks;
	sum->values += class->values;
	sum->value_bytes += class->value_bytes;
	sum->deleted_values += class->deleted_values;
	sum->guards += class->guards;
	sum->oldest_age_s = MAX(sum->oldest_age_s, class->oldest_age_s);
	sum->stored += class->stored;
	sum->evicted += class->evicted;
	sum->evicted_with_ttl += class->evicted_with_ttl;
	sum->evicted_age_s = MAX(sum->evicted_age_s, class->evicted_age_s);
	sum->reclaimed += class->reclaimed;
	sum->out_of_memory += class->out_of_memory;
}

// `slabs` starts zeroed.
static void read_slabs(struct reports *reports, struct cache_worker *worker,
		       struct slab_report slabs[LAST_SLAB_ID + 1]) {
	struct totals totals = totals_since(&reports->baseline, reports->cache);
	for (unsigned number = 1; number <= cache_class_count(reports->cache); number++) {
		struct slab_report *slab = &slabs[slab_id_of(reports->cache, number)];
		struct class_report class = class_report_since(&reports->baseline, worker, number);
		add_class(slab, &class);
		slab->hits += totals.class_hits[number];
	}
}

static void print_class_items(const struct stat_sink *sink, const struct class_report *report) {
	stat_number(sink, "number", report->values);
	stat_number(sink, "number_deleted", report->deleted_values);
	stat_number(sink, "number_guards", report->guards);
	stat_number(sink, "age", report->oldest_age_s);
	stat_number(sink, "mem_requested", report->value_bytes);
	stat_number(sink, "evicted", report->evicted);
	stat_number(sink, "evicted_nonzero", report->evicted_with_ttl);
	stat_number(sink, "evicted_time", report->evicted_age_s);
	stat_number(sink, "outofmemory", report->out_of_memory);
	stat_number(sink, "reclaimed", report->reclaimed);
}

void stats_items(struct reports *reports, const struct report_turn *turn) {
	struct slab_report slabs[LAST_SLAB_ID + 1] = {0};
	read_slabs(reports, turn->worker, slabs);
	for (unsigned id = 1; id <= LAST_SLAB_ID; id++) {
		const struct class_report *report = &slabs[id].sum;
		// A class that lost its last page still answers for what it dropped and refused.
		if (report->values + report->deleted_values + report->guards + report->evicted +
			    report->out_of_memory ==
		    0)
			continue;
		struct stat_scope scope;
		print_class_items(stat_scope_open(&scope, turn->sink, "items:%u:", id), report);
	}
}

static void print_class_slabs(const struct stat_sink *sink, const struct slab_report *slab) {
	const struct class_report *report = &slab->sum;
	uint64_t chunks = slab->chunks;
	stat_number(sink, "chunk_size", report->chunk_bytes);
	stat_number(sink, "chunks_per_page", report->chunks_per_page);
	stat_number(sink, "total_pages", report->pages);
	stat_number(sink, "total_chunks", chunks);
	stat_number(sink, "used_chunks", chunks - MIN(report->free_chunks, chunks));
	stat_number(sink, "free_chunks", report->free_chunks);
	stat_number(sink, "get_hits", slab->hits);
	stat_number(sink, "cmd_set", report->stored);
	// memcached_exporter subtracts these two from cmd_set, and fails its scrape without them.
	// A class does not tell a cas from other writes, so there is nothing to subtract.
	stat_number(sink, "cas_hits", 0);
	stat_number(sink, "cas_badval", 0);
}

void stats_slabs(struct reports *reports, const struct report_turn *turn) {
	struct slab_report slabs[LAST_SLAB_ID + 1] = {0};
	read_slabs(reports, turn->worker, slabs);
	uint64_t active = 0, pages = 0;
	for (unsigned id = 1; id <= LAST_SLAB_ID; id++) {
		if (slabs[id].sum.pages == 0)
			continue;
		struct stat_scope scope;
		print_class_slabs(stat_scope_open(&scope, turn->sink, "%u:", id), &slabs[id]);
		active++;
		pages += slabs[id].sum.pages;
	}
	stat_number(turn->sink, "active_slabs", active);
	stat_number(turn->sink, "total_malloced",
		    pages * store_page_bytes(cache_store(reports->cache)));
}

static void print_pool(const struct stat_sink *sink, const struct pool_report *report) {
	stat_number(sink, "share_bytes", report->share_bytes);
	stat_number(sink, "page_bytes", report->page_bytes);
	stat_number(sink, "items", report->values);
	stat_number(sink, "bytes", report->value_bytes);
	stat_number(sink, "evictions", report->evicted);
	stat_number(sink, "outofmemory", report->out_of_memory);
	stat_number(sink, "rule_warnings", report->rule_warnings);
	stat_number(sink, "rule_rejections", report->rule_rejections);
}

void stats_pools(struct reports *reports, const struct report_turn *turn) {
	const struct pool_plan *plan = &cache_settings(reports->cache)->plan;
	struct totals totals = totals_since(&reports->baseline, reports->cache);
	for (unsigned pool = 0; pool < cache_pool_count(reports->cache); pool++) {
		struct pool_report report =
			pool_report_since(&reports->baseline, reports->cache, pool);
		const char *name = pool == POOL_WILDCARD ? "wildcard" : plan->pools[pool].name;
		struct stat_scope scope;
		const struct stat_sink *sink = stat_scope_open(&scope, turn->sink, "%s:", name);
		print_pool(sink, &report);
		stat_number(sink, "get_hits", totals.pool_hits[pool]);
		stat_number(sink, "get_misses", totals.pool_misses[pool]);
	}
}
