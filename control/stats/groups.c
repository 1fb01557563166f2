// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/groups.h"

#include "common/server/front_stats.h"
#include "stats/slab_ids.h"

struct dataplane_view stats_source_dataplane(const struct stats_source *source) {
	return dataplane_view_of(cache_store(source->cache), source->started_ms);
}

static void print_counters(struct stats_source *source, const struct stat_writer *writer) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	// memcached's bytes_read and bytes_written cover datagrams as well as connections.
	uint64_t *control = totals.named[PLANE_CONTROL];
	control[COUNTER_bytes_read] += totals_of(&totals, COUNTER_udp_bytes_read);
	control[COUNTER_bytes_written] += totals_of(&totals, COUNTER_udp_bytes_written);

	stat_number(writer, "cmd_get",
		    totals_of(&totals, COUNTER_get_hits) + totals_of(&totals, COUNTER_get_misses));
	for (const struct counter_row *row = counter_rows; row < counter_rows + counter_row_count;
	     row++)
		stat_number(writer, row->metric.name, totals_of(&totals, row->counter));
	stat_number(writer, "dataplane_get_hits", totals.named[PLANE_DATA][COUNTER_get_hits]);
	stat_number(writer, "dataplane_get_misses", totals.named[PLANE_DATA][COUNTER_get_misses]);
}

static void print_cache(const struct stats_source *source, const struct stat_writer *writer) {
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
		{"resizing", memory.resizing,
		 GAUGE_METRIC("resizing", "1 while the store grows or shrinks")},
		{"resize_failed", memory.resize_failed,
		 GAUGE_METRIC("resize_failed",
			      "1 if the store could not have the size last asked for")},
		{"rebuilding", memory.rebuilding,
		 GAUGE_METRIC("rebuilding", "1 while the queues are rebuilt after a start")},
		{"moving_items", memory.moving_items,
		 GAUGE_METRIC("moving_items", "1 while values move to their keys' pools")},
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
	stat_rows(writer, rows);
}

static void print_general(struct stats_source *source, struct cache_worker *worker UNUSED,
			  const struct stat_writer *writer) {
	front_stats_print_process(source->started_ms, writer);
	source->server.general(source->server.server, writer);
	print_counters(source, writer);
	sizing_print_misses(source->sizing, writer);
	print_cache(source, writer);
}

static void print_udp(struct stats_source *source, struct cache_worker *worker UNUSED,
		      const struct stat_writer *writer) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	for (unsigned plane = 0; plane < PLANE_COUNT; plane++) {
		struct stat_scope scope;
		const struct stat_writer *scoped =
			stat_scope_open(&scope, writer, "%s:", plane_name(plane));
		for (const struct counter_row *row = counter_rows; row->counter < UDP_COUNTERS_END;
		     row++)
			if (row->counter > UDP_COUNTERS_START)
				stat_number(scoped, row->metric.name,
					    totals.named[plane][row->counter]);
	}
}

// memcached's names where the meaning is the same, then our own.
static void print_settings(struct stats_source *source, struct cache_worker *worker UNUSED,
			   const struct stat_writer *writer) {
	const struct cache_settings *settings = cache_settings(source->cache);
	const struct store *store = cache_store(source->cache);
	struct memory_report memory = cache_memory_report(source->cache);
	stat_number(writer, "maxbytes", memory.wanted_bytes);
	source->server.settings(source->server.server, writer);
	stat_text(writer, "evictions", settings->refuse_when_full ? "off" : "on");
	stat_format(writer, "growth_factor", "%.2f", settings->growth_factor);
	stat_number(writer, "chunk_size", settings->smallest_chunk_bytes);
	stat_yes_no(writer, "cas_enabled", !settings->cas_disabled);
	stat_number(writer, "item_size_max", settings->value_limit_bytes);
	stat_number(writer, "slab_chunk_max", store->geometry.chunk_limit_bytes);
	stat_bytes(writer, "stat_key_prefix", (struct span){&source->detail.delimiter, 1});
	stat_yes_no(writer, "detail_enabled", detail_is_on(&source->detail));
	stat_text(writer, "hash_algorithm", "xxh3");
	stat_text(writer, "memory_file", settings->store_path);

	stat_number(writer, "page_size", store_page_bytes(store));
	stat_yes_no(writer, "huge_pages", memory.huge_pages);
	stat_yes_no(writer, "memory_locked", settings->lock_memory);
	stat_number(writer, "lease_seconds", settings->lease_s);
	stat_number(writer, "stale_seconds", settings->stale_s);
	stat_number(writer, "cold_after_seconds", settings->cold_after_s);
	stat_yes_no(writer, "strict_pools", settings->plan.strict);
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

static void print_class_items(const struct stat_writer *writer, const struct class_report *report) {
	stat_number(writer, "number", report->values);
	stat_number(writer, "number_deleted", report->deleted_values);
	stat_number(writer, "number_guards", report->guards);
	stat_number(writer, "age", report->oldest_age_s);
	stat_number(writer, "mem_requested", report->value_bytes);
	stat_number(writer, "evicted", report->evicted);
	stat_number(writer, "evicted_nonzero", report->evicted_with_ttl);
	stat_number(writer, "evicted_time", report->evicted_age_s);
	stat_number(writer, "outofmemory", report->out_of_memory);
	stat_number(writer, "reclaimed", report->reclaimed);
}

static void print_items(struct stats_source *source, struct cache_worker *worker,
			const struct stat_writer *writer) {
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
		print_class_items(stat_scope_open(&scope, writer, "items:%u:", id), report);
	}
}

static void print_class_slabs(const struct stat_writer *writer, const struct slab_report *slab) {
	const struct class_report *report = &slab->sum;
	uint64_t chunks = slab->chunks;
	stat_number(writer, "chunk_size", report->chunk_bytes);
	stat_number(writer, "chunks_per_page", report->chunks_per_page);
	stat_number(writer, "total_pages", report->pages);
	stat_number(writer, "total_chunks", chunks);
	stat_number(writer, "used_chunks", chunks - MIN(report->free_chunks, chunks));
	stat_number(writer, "free_chunks", report->free_chunks);
	stat_number(writer, "get_hits", slab->hits);
	stat_number(writer, "cmd_set", report->stored);
	// memcached_exporter subtracts these two from cmd_set, and fails its scrape without them.
	// A class does not tell a cas from other writes, so there is nothing to subtract.
	stat_number(writer, "cas_hits", 0);
	stat_number(writer, "cas_badval", 0);
}

static void print_slabs(struct stats_source *source, struct cache_worker *worker,
			const struct stat_writer *writer) {
	struct slab_report slabs[LAST_SLAB_ID + 1] = {0};
	read_slabs(source, worker, slabs);
	uint64_t active = 0, pages = 0;
	for (unsigned id = 1; id <= LAST_SLAB_ID; id++) {
		if (slabs[id].sum.pages == 0)
			continue;
		struct stat_scope scope;
		print_class_slabs(stat_scope_open(&scope, writer, "%u:", id), &slabs[id]);
		active++;
		pages += slabs[id].sum.pages;
	}
	stat_number(writer, "active_slabs", active);
	stat_number(writer, "total_malloced", pages * store_page_bytes(cache_store(source->cache)));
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
			const struct stat_writer *writer) {
	struct totals totals = totals_since(&source->baseline, source->cache);
	for (unsigned pool = 0; pool < cache_pool_count(source->cache); pool++) {
		struct pool_stats stats = pool_stats_of(source, &totals, pool);
		struct stat_scope scope;
		stat_rows(stat_scope_open(&scope, writer, "%s:", stats.name), stats.rows);
	}
}

static void print_hot(struct stats_source *source, struct cache_worker *worker UNUSED,
		      const struct stat_writer *writer) {
	samples_print_hot(&source->samples, writer);
}

static void print_prefixes(struct stats_source *source, struct cache_worker *worker UNUSED,
			   const struct stat_writer *writer) {
	samples_print_traffic(&source->samples, TRAFFIC_BY_PREFIX, writer);
}

static void print_clients(struct stats_source *source, struct cache_worker *worker UNUSED,
			  const struct stat_writer *writer) {
	samples_print_traffic(&source->samples, TRAFFIC_BY_CLIENT, writer);
}

static void print_client_prefixes(struct stats_source *source, struct cache_worker *worker UNUSED,
				  const struct stat_writer *writer) {
	samples_print_traffic(&source->samples, TRAFFIC_BY_BOTH, writer);
}

// Only the binary protocol comes here. It has the text protocol's whole reply as one stat.
static void print_detail(struct stats_source *source, struct cache_worker *worker UNUSED,
			 const struct stat_writer *writer) {
	struct buffer lines = buffer_growing(SIZE_MAX);
	samples_collect(&source->samples);
	detail_dump(&source->detail, &lines);
	writer->emit(writer->context, SPAN("detailed"), buffer_span(&lines));
	buffer_free(&lines);
}

static void print_sizing(struct stats_source *source, struct cache_worker *worker UNUSED,
			 const struct stat_writer *writer) {
	sizing_print(source->sizing, writer);
}

static void print_conns(struct stats_source *source, struct cache_worker *worker UNUSED,
			const struct stat_writer *writer) {
	source->server.connections(source->server.server, writer);
}

static void print_queues(struct stats_source *source, struct cache_worker *worker UNUSED,
			 const struct stat_writer *writer) {
	struct dataplane_view view = stats_source_dataplane(source);
	dataplane_print_queues(&view, writer);
}

static void print_ports(struct stats_source *source, struct cache_worker *worker UNUSED,
			const struct stat_writer *writer) {
	struct dataplane_view view = stats_source_dataplane(source);
	dataplane_print_ports(&view, writer);
}

stats_printer *stats_find_group(struct span name) {
	static const struct {
		const char *name;
		stats_printer *print;
	} groups[] = {
		{"", print_general},
		{"settings", print_settings},
		{"items", print_items},
		{"slabs", print_slabs},
		{"conns", print_conns},
		{"pools", print_pools},
		{"udp", print_udp},
		{"hot", print_hot},
		{"prefixes", print_prefixes},
		{"clients", print_clients},
		{"client_prefixes", print_client_prefixes},
		{"detail", print_detail},
		{"queues", print_queues},
		{"ports", print_ports},
		{"sizing", print_sizing},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
		if (span_equal(name, span_of(groups[i].name)))
			return groups[i].print;
	return NULL;
}
