// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/groups.h"

#include "common/proto/reply.h"
#include "stats/slab_ids.h"

#include <sys/resource.h>
#include <unistd.h>

struct dataplane_view stats_source_dataplane(const struct stats_source *source) {
	return dataplane_view_of(cache_store(source->cache), source->started_ms);
}

static void print_seconds(const struct stat_sink *sink, const char *name, struct timeval time) {
	stat_format(sink, name, "%ld.%06ld", (long)time.tv_sec, (long)time.tv_usec);
}

static void print_process(const struct stats_source *source, const struct stat_sink *sink) {
	const struct stat_row rows[] = {
		{"pid", (uint64_t)getpid(), NO_METRIC},
		{"uptime", (clock_steady_ms() - source->started_ms) / 1000,
		 GAUGE_METRIC("uptime_seconds", "time since the control plane started")},
		{"time", clock_wall_ms() / 1000, NO_METRIC},
		{0},
	};
	stat_rows(sink, rows);
	struct rusage usage = {0};
	getrusage(RUSAGE_SELF, &usage);
	stat_text(sink, "version", PROTOCOL_VERSION);
	stat_text(sink, "memlane_version", MEMLANE_VERSION);
	stat_number(sink, "pointer_size", 8 * sizeof(void *));
	print_seconds(sink, "rusage_user", usage.ru_utime);
	print_seconds(sink, "rusage_system", usage.ru_stime);
}

static void print_counters(struct stats_source *source, const struct stat_sink *sink) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	// memcached's bytes_read and bytes_written cover datagrams as well as connections.
	uint64_t *control = totals.named[PLANE_CONTROL];
	control[COUNTER_bytes_read] += totals_of(&totals, COUNTER_udp_bytes_read);
	control[COUNTER_bytes_written] += totals_of(&totals, COUNTER_udp_bytes_written);

	stat_number(sink, "cmd_get",
		    totals_of(&totals, COUNTER_get_hits) + totals_of(&totals, COUNTER_get_misses));
	for (const struct counter_row *row = counter_rows; row < counter_rows + counter_row_count;
	     row++)
		stat_number(sink, row->metric.name, totals_of(&totals, row->counter));
	stat_number(sink, "dataplane_get_hits", totals.named[PLANE_DATA][COUNTER_get_hits]);
	stat_number(sink, "dataplane_get_misses", totals.named[PLANE_DATA][COUNTER_get_misses]);
}

static void print_cache(const struct stats_source *source, const struct stat_sink *sink) {
	const struct store *store = cache_store(source->cache);
	struct memory_report memory = cache_memory_report(source->cache);
	uint64_t items = 0, bytes = 0;
	for (unsigned pool = 0; pool < cache_pool_count(source->cache); pool++) {
		struct pool_report report = cache_pool_report(source->cache, pool);
		items += report.values;
		bytes += report.value_bytes;
	}
	const struct stat_row rows[] = {
		{"curr_items", items, GAUGE_METRIC("items", "values in the cache")},
		{"bytes", bytes, GAUGE_METRIC("item_bytes", "their size, with keys and headers")},
		{"limit_maxbytes", store->geometry.size_bytes,
		 GAUGE_METRIC("store_bytes", "the size of the store")},
		{"hash_power_level", 31U - __builtin_clz(index_bucket_count(store)), NO_METRIC},
		{"hash_bytes", memory.index_bytes,
		 GAUGE_METRIC("index_bytes", "the index's part of the store")},
		{"slab_global_page_pool", memory.free_page_bytes / store_page_bytes(store),
		 NO_METRIC},
		{"retired_bytes", memory.retired_bytes,
		 GAUGE_METRIC("retired_bytes", "memory that waits for a grace period")},
		{"readers_stalled", memory.readers_stalled,
		 GAUGE_METRIC("readers_stalled", "1 while the data plane blocks all reuse")},
		{"dataplane_attached", stats_source_dataplane(source).is_attached,
		 GAUGE_METRIC("dataplane_attached", "1 if a data plane is serving")},
		{0},
	};
	stat_rows(sink, rows);
}

static void print_general(struct stats_source *source, struct cache_worker *worker UNUSED,
			  const struct stat_sink *sink) {
	print_process(source, sink);
	source->server.general(source->server.server, sink);
	print_counters(source, sink);
	print_cache(source, sink);
}

static void print_udp(struct stats_source *source, struct cache_worker *worker UNUSED,
		      const struct stat_sink *sink) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	for (unsigned plane = 0; plane < PLANE_COUNT; plane++) {
		struct stat_scope scope;
		const struct stat_sink *scoped =
			stat_scope_open(&scope, sink, "%s:", plane_name(plane));
		for (const struct counter_row *row = counter_rows; row->counter < UDP_COUNTERS_END;
		     row++)
			if (row->counter > UDP_COUNTERS_START)
				stat_number(scoped, row->metric.name,
					    totals.named[plane][row->counter]);
	}
}

// memcached's names where the meaning is the same, then our own.
static void print_settings(struct stats_source *source, struct cache_worker *worker UNUSED,
			   const struct stat_sink *sink) {
	const struct cache_settings *settings = cache_settings(source->cache);
	const struct store *store = cache_store(source->cache);
	stat_number(sink, "maxbytes", settings->size_bytes);
	source->server.settings(source->server.server, sink);
	stat_text(sink, "evictions", settings->refuse_when_full ? "off" : "on");
	stat_format(sink, "growth_factor", "%.2f", settings->growth_factor);
	stat_number(sink, "chunk_size", settings->smallest_chunk_bytes);
	stat_yes_no(sink, "cas_enabled", !settings->cas_disabled);
	stat_number(sink, "item_size_max", settings->value_limit_bytes);
	stat_number(sink, "slab_chunk_max", store->geometry.chunk_limit_bytes);
	stat_text(sink, "hash_algorithm", "xxh3");
	stat_text(sink, "memory_file", settings->store_path);

	stat_number(sink, "page_size", store_page_bytes(store));
	stat_yes_no(sink, "huge_pages", store->huge_pages);
	stat_yes_no(sink, "memory_locked", settings->lock_memory);
	stat_number(sink, "lease_seconds", settings->lease_s);
	stat_number(sink, "stale_seconds", settings->stale_s);
	stat_number(sink, "cold_after_seconds", settings->cold_after_s);
	stat_yes_no(sink, "strict_pools", settings->plan.strict);
}

// The size classes that share a slab id, added up.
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
static void read_slabs(struct stats_source *source, struct cache_worker *worker,
		       struct slab_report slabs[LAST_SLAB_ID + 1]) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	for (unsigned number = 1; number <= cache_class_count(source->cache); number++) {
		struct slab_report *slab = &slabs[slab_id_of(source->cache, number)];
		struct class_report class = class_report_since(&source->baseline, worker, number);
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

static void print_items(struct stats_source *source, struct cache_worker *worker,
			const struct stat_sink *sink) {
	struct slab_report slabs[LAST_SLAB_ID + 1] = {0};
	read_slabs(source, worker, slabs);
	for (unsigned id = 1; id <= LAST_SLAB_ID; id++) {
		const struct class_report *report = &slabs[id].sum;
		// A class that holds nothing now is still listed if it has evicted or refused
		// items.
		uint64_t held = report->values + report->deleted_values + report->guards;
		if (held + report->evicted + report->out_of_memory == 0)
			continue;
		struct stat_scope scope;
		print_class_items(stat_scope_open(&scope, sink, "items:%u:", id), report);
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

static void print_slabs(struct stats_source *source, struct cache_worker *worker,
			const struct stat_sink *sink) {
	struct slab_report slabs[LAST_SLAB_ID + 1] = {0};
	read_slabs(source, worker, slabs);
	uint64_t active = 0, pages = 0;
	for (unsigned id = 1; id <= LAST_SLAB_ID; id++) {
		if (slabs[id].sum.pages == 0)
			continue;
		struct stat_scope scope;
		print_class_slabs(stat_scope_open(&scope, sink, "%u:", id), &slabs[id]);
		active++;
		pages += slabs[id].sum.pages;
	}
	stat_number(sink, "active_slabs", active);
	stat_number(sink, "total_malloced", pages * store_page_bytes(cache_store(source->cache)));
}

struct pool_stats pool_stats_of(struct stats_source *source, const struct totals *totals,
				unsigned pool) {
	struct pool_report report = pool_report_since(&source->baseline, source->cache, pool);
	const struct pool_plan *plan = &cache_settings(source->cache)->plan;
	// clang-format off
	return (struct pool_stats){pool == POOL_WILDCARD ? "wildcard" : plan->pools[pool].name, {
		{"share_bytes", report.share_bytes,
		 GAUGE_METRIC("share_bytes", "memory that other pools cannot take")},
		{"page_bytes", report.page_bytes,
		 GAUGE_METRIC("page_bytes", "memory that the pool has")},
		{"items", report.values, GAUGE_METRIC("items", "values in the pool")},
		{"bytes", report.value_bytes,
		 GAUGE_METRIC("item_bytes", "their size, with keys and headers")},
		{"evictions", report.evicted,
		 COUNTER_METRIC("evictions", "live values dropped to make room")},
		{"outofmemory", report.out_of_memory,
		 COUNTER_METRIC("no_memory", "writes refused for lack of memory")},
		{"rule_warnings", report.rule_warnings,
		 COUNTER_METRIC("rule_warnings", "values stored against a rule")},
		{"rule_rejections", report.rule_rejections,
		 COUNTER_METRIC("rule_rejections", "writes that a rule rejected")},
		{"get_hits", totals->pool_hits[pool],
		 COUNTER_METRIC("get_hits", "keys that a retrieval found")},
		{"get_misses", totals->pool_misses[pool],
		 COUNTER_METRIC("get_misses", "keys that a retrieval did not find")},
	}};
	// clang-format on
}

static void print_pools(struct stats_source *source, struct cache_worker *worker UNUSED,
			const struct stat_sink *sink) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	for (unsigned pool = 0; pool < cache_pool_count(source->cache); pool++) {
		struct pool_stats stats = pool_stats_of(source, &totals, pool);
		struct stat_scope scope;
		stat_rows(stat_scope_open(&scope, sink, "%s:", stats.name), stats.rows);
	}
}

static void collect_lane(void *hot, struct lane *lane, bool is_data_plane UNUSED) {
	hot_keys_collect(hot, lane);
}

void stats_source_collect_samples(struct stats_source *source) {
	pthread_mutex_lock(&source->hot_lock);
	hot_keys_decay(&source->hot, clock_steady_ms());
	cache_visit_lanes(source->cache, collect_lane, &source->hot);
	pthread_mutex_unlock(&source->hot_lock);
}

static void print_hot(struct stats_source *source, struct cache_worker *worker UNUSED,
		      const struct stat_sink *sink) {
	stats_source_collect_samples(source);
	pthread_mutex_lock(&source->hot_lock);
	hot_keys_print(&source->hot, sink);
	pthread_mutex_unlock(&source->hot_lock);
}

static void print_conns(struct stats_source *source, struct cache_worker *worker UNUSED,
			const struct stat_sink *sink) {
	source->server.connections(source->server.server, sink);
}

static void print_queues(struct stats_source *source, struct cache_worker *worker UNUSED,
			 const struct stat_sink *sink) {
	struct dataplane_view view = stats_source_dataplane(source);
	dataplane_print_queues(&view, sink);
}

static void print_ports(struct stats_source *source, struct cache_worker *worker UNUSED,
			const struct stat_sink *sink) {
	struct dataplane_view view = stats_source_dataplane(source);
	dataplane_print_ports(&view, sink);
}

stats_printer *stats_find_group(struct span name) {
	static const struct {
		const char *name;
		stats_printer *print;
	} groups[] = {
		{"", print_general},    {"settings", print_settings}, {"items", print_items},
		{"slabs", print_slabs}, {"conns", print_conns},       {"pools", print_pools},
		{"udp", print_udp},     {"hot", print_hot},           {"queues", print_queues},
		{"ports", print_ports},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
		if (span_equal(name, span_of(groups[i].name)))
			return groups[i].print;
	return NULL;
}
