// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats` and `stats udp`.

#include "common/proto/reply.h"
#include "stats/queues.h"
#include "stats/state.h"

#include <sys/resource.h>
#include <unistd.h>

struct counter_row {
	const char *name;
	enum counter counter;
};

#define COUNTER_ROW(name, help) {#name, COUNTER_##name},
static const struct counter_row all_counters[] = {ALL_COUNTERS(COUNTER_ROW)};
static const struct counter_row udp_counters[] = {UDP_COUNTERS(COUNTER_ROW)};

static void print_seconds(const struct stat_sink *sink, const char *name, struct timeval time) {
	stat_format(sink, name, "%ld.%06ld", (long)time.tv_sec, (long)time.tv_usec);
}

static void print_process(const struct reports *reports, const struct stat_sink *sink) {
	struct rusage usage = {0};
	getrusage(RUSAGE_SELF, &usage);
	stat_number(sink, "pid", (uint64_t)getpid());
	stat_number(sink, "uptime", (clock_steady_ms() - reports->started_ms) / 1000);
	stat_number(sink, "time", clock_wall_ms() / 1000);
	stat_text(sink, "version", PROTOCOL_VERSION);
	stat_text(sink, "memlane_version", MEMLANE_VERSION);
	stat_number(sink, "pointer_size", 8 * sizeof(void *));
	print_seconds(sink, "rusage_user", usage.ru_utime);
	print_seconds(sink, "rusage_system", usage.ru_stime);
}

// memcached's bytes_read and bytes_written cover datagrams as well as connections.
static void fold_udp_bytes(struct totals *totals) {
	uint64_t *named = totals->named[PLANE_CONTROL];
	named[COUNTER_bytes_read] += totals_of(totals, COUNTER_udp_bytes_read);
	named[COUNTER_bytes_written] += totals_of(totals, COUNTER_udp_bytes_written);
}

static void print_counters(const struct totals *totals, const struct stat_sink *sink) {
	stat_number(sink, "cmd_get",
		    totals_of(totals, COUNTER_get_hits) + totals_of(totals, COUNTER_get_misses));
	for (size_t i = 0; i < ARRAY_LENGTH(all_counters); i++)
		stat_number(sink, all_counters[i].name, totals_of(totals, all_counters[i].counter));
	stat_number(sink, "dataplane_get_hits", totals->named[PLANE_DATA][COUNTER_get_hits]);
	stat_number(sink, "dataplane_get_misses", totals->named[PLANE_DATA][COUNTER_get_misses]);
}

static void print_contents(struct cache *cache, const struct stat_sink *sink) {
	uint64_t items = 0, bytes = 0;
	for (unsigned pool = 0; pool < cache_pool_count(cache); pool++) {
		struct pool_report report = cache_pool_report(cache, pool);
		items += report.values;
		bytes += report.value_bytes;
	}
	stat_number(sink, "curr_items", items);
	stat_number(sink, "bytes", bytes);
}

static void print_store(struct cache *cache, const struct stat_sink *sink) {
	const struct store *store = cache_store(cache);
	struct memory_report memory = cache_memory_report(cache);
	stat_number(sink, "limit_maxbytes", store->geometry.size_bytes);
	stat_number(sink, "hash_power_level", 31U - __builtin_clz(index_bucket_count(store)));
	stat_number(sink, "hash_bytes", memory.index_bytes);
	stat_number(sink, "slab_global_page_pool",
		    memory.free_page_bytes / store_page_bytes(store));
	stat_number(sink, "retired_bytes", memory.retired_bytes);
	stat_number(sink, "readers_stalled", memory.readers_stalled);
	stat_number(sink, "dataplane_attached", reports_data_plane_is_attached(store));
}

void stats_general(struct reports *reports, const struct report_turn *turn) {
	struct totals totals = totals_since(&reports->baseline, reports->cache);
	fold_udp_bytes(&totals);
	print_process(reports, turn->sink);
	reports->facts.general(reports->facts.server, turn->sink);
	print_counters(&totals, turn->sink);
	print_contents(reports->cache, turn->sink);
	print_store(reports->cache, turn->sink);
}

void stats_udp(struct reports *reports, const struct report_turn *turn) {
	struct totals totals = totals_since(&reports->baseline, reports->cache);
	for (unsigned plane = 0; plane < PLANE_COUNT; plane++) {
		struct stat_scope scope;
		const struct stat_sink *sink =
			stat_scope_open(&scope, turn->sink, "%s:", plane_name(plane));
		for (size_t i = 0; i < ARRAY_LENGTH(udp_counters); i++)
			stat_number(sink, udp_counters[i].name,
				    totals.named[plane][udp_counters[i].counter]);
	}
}
