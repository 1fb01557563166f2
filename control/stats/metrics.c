// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/metrics.h"

#include <inttypes.h>

// The counters whose names begin so are one metric, with the rest of the name as its reason.
#define DROP_PREFIX "udp_dropped_"

static void print_counter(struct metric_family *family, const struct totals *totals,
			  enum counter counter, const char *reason) {
	// Lcores run no commands and have no connections, so those counters have no sample for
	// them.
	unsigned plane_count = counter < UDP_COUNTERS_END ? PLANE_COUNT : 1;
	for (unsigned plane = 0; plane < plane_count; plane++) {
		metric_begin_labelled(family, "plane", plane_name(plane));
		if (reason != NULL)
			buffer_append_format(family->page, ",reason=\"%s\"", reason);
		buffer_append_format(family->page, "} %" PRIu64 "\n",
				     totals->named[plane][counter]);
	}
}

static const char *drop_reason_of(const struct counter_row *row) {
	bool is_drop = span_starts_with(span_of(row->metric.name), SPAN(DROP_PREFIX));
	return is_drop ? row->metric.name + strlen(DROP_PREFIX) : NULL;
}

static void print_counters(const struct totals *totals, struct buffer *page) {
	static const struct metric dropped =
		COUNTER_METRIC("udp_dropped", "requests that got no reply");
	const struct counter_row *end = counter_rows + counter_row_count;
	// The busy time is left out because the queues give it in seconds, as Prometheus wants it.
	for (const struct counter_row *row = counter_rows; row < end; row++)
		if (drop_reason_of(row) == NULL && row->counter != COUNTER_dataplane_busy_us)
			print_counter(&(struct metric_family){page, .metric = &row->metric}, totals,
				      row->counter, NULL);
	struct metric_family drops = {page, .metric = &dropped};
	for (const struct counter_row *row = counter_rows; row < end; row++)
		if (drop_reason_of(row) != NULL)
			print_counter(&drops, totals, row->counter, drop_reason_of(row));
}

// The order of the pools' metrics on the page, which is not that of `stats pools`.
enum pool_section {
	POOL_GAUGES,
	POOL_GETS,
	POOL_OTHER_COUNTERS,
	POOL_SECTIONS
};

static enum pool_section section_of(const struct metric *metric) {
	if (strcmp(metric->type, "gauge") == 0)
		return POOL_GAUGES;
	return span_starts_with(span_of(metric->name), SPAN("get_")) ? POOL_GETS
								     : POOL_OTHER_COUNTERS;
}

static void print_pools(struct stats_source *source, const struct totals *totals,
			struct buffer *page) {
	struct pool_stats pools[POOL_LIMIT] = {0};
	unsigned pool_count = cache_pool_count(source->cache);
	for (unsigned pool = 0; pool < pool_count; pool++)
		pools[pool] = pool_stats_of(source, totals, pool);
	for (enum pool_section section = 0; section < POOL_SECTIONS; section++) {
		for (size_t row = 0; pools[0].rows[row].name != NULL; row++) {
			struct metric_family family = {page, &pools[0].rows[row].metric,
						       .prefix = "pool_"};
			if (family.metric->name == NULL || section_of(family.metric) != section)
				continue;
			for (const struct pool_stats *pool = pools; pool < pools + pool_count;
			     pool++) {
				metric_begin_labelled(&family, "pool", pool->name);
				buffer_append_format(page, "} %" PRIu64 "\n",
						     pool->rows[row].value);
			}
		}
	}
}

struct latencies {
	struct histogram_total reads, writes, datagrams[PLANE_COUNT];
};

static void add_latencies(void *context, struct lane *lane, bool is_data_plane) {
	struct latencies *latencies = context;
	histogram_add(&latencies->reads, &lane->counters.read_latency);
	histogram_add(&latencies->writes, &lane->counters.write_latency);
	histogram_add(&latencies->datagrams[is_data_plane ? PLANE_DATA : PLANE_CONTROL],
		      &lane->counters.datagram_latency);
}

static void print_latencies(struct cache *cache, struct buffer *page) {
	static const struct metric requests =
		HISTOGRAM_METRIC("request_duration_seconds",
				 "from a worker's waking for a request until the reply is ready");
	static const struct metric datagrams = HISTOGRAM_METRIC(
		"udp_duration_seconds",
		"from the poll that brought a packet until its burst was answered");
	struct latencies latencies = {0};
	cache_visit_lanes(cache, add_latencies, &latencies);
	struct metric_family family = {page, .metric = &requests};
	metric_histogram(&family, "kind", "read", &latencies.reads);
	metric_histogram(&family, "kind", "write", &latencies.writes);
	family = (struct metric_family){page, .metric = &datagrams};
	for (unsigned plane = 0; plane < PLANE_COUNT; plane++)
		metric_histogram(&family, "plane", plane_name(plane), &latencies.datagrams[plane]);
}

void metrics_print(struct stats_source *source, struct cache_worker *worker, bool healthy,
		   struct buffer *page) {
	static const struct metric build =
		GAUGE_METRIC("build_info", "1, with the version as a label");
	static const struct metric health = GAUGE_METRIC("healthy", "1 if /health finds no fault");
	metric_begin_sample(&(struct metric_family){page, .metric = &build});
	buffer_append(page, SPAN("{version=\"" MEMLANE_VERSION "\"} 1\n"));
	metric_begin_sample(&(struct metric_family){page, .metric = &health});
	buffer_append_format(page, " %d\n", healthy);

	struct metric_family pattern = {.page = page};
	struct stat_writer writer = stat_writer_of_metrics(&pattern);
	stats_find_group(SPAN(""))(source, worker, &writer);
	struct totals totals = totals_since(&source->baseline, source->cache);
	print_counters(&totals, page);
	print_latencies(source->cache, page);
	print_pools(source, &totals, page);
	sizing_print_metrics(source->sizing, page);
	struct dataplane_view view = stats_source_dataplane(source);
	dataplane_print_metrics(&view, page);
}
