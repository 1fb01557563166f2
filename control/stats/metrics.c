// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/metrics.h"

#include "stats/queues.h"
#include "stats/state.h"

#include <inttypes.h>
#include <stdio.h>

#define DROP_PREFIX "udp_dropped_"

// The samples of one metric, which the format wants together.
struct family {
	struct buffer *page;
	const char *scope; // between "memlane_" and the name
	const struct figure *figure;
	size_t position; // of the figure in its table
	const char *stat; // the name that `stats` gives it
	bool described;
};

static void append_name(const struct family *family) {
	buffer_append_format(family->page, "memlane_%s%s%s", family->scope, family->figure->name,
			     strcmp(family->figure->type, "counter") == 0 ? "_total" : "");
}

static void begin_sample(struct family *family) {
	if (!family->described) {
		buffer_append(family->page, SPAN("# HELP "));
		append_name(family);
		buffer_append_format(family->page, " %s\n# TYPE ", family->figure->help);
		append_name(family);
		buffer_append_format(family->page, " %s\n", family->figure->type);
	}
	family->described = true;
	append_name(family);
}

// Opens the braces with a label whose value is printable ASCII.
static void append_first_label(struct buffer *page, const char *name, struct span value) {
	buffer_append_format(page, "{%s=\"", name);
	for (size_t i = 0; i < value.length; i++) {
		if (value.data[i] == '"' || value.data[i] == '\\')
			buffer_append(page, SPAN("\\"));
		buffer_append(page, (struct span){value.data + i, 1});
	}
	buffer_append(page, SPAN("\""));
}

static const struct counter_row {
	struct figure figure;
	enum counter counter;
} counter_rows[] = {
#define COUNTER_ROW(name, help) {{#name, "counter", help}, COUNTER_##name},
	ALL_COUNTERS(COUNTER_ROW)};

// Lcores run no commands and have no connections.
static unsigned plane_count_of(enum counter counter) {
	return counter < UDP_COUNTERS_END ? PLANE_COUNT : 1;
}

static void print_counter(struct family *family, const struct totals *totals, enum counter counter,
			  const char *reason) {
	for (unsigned plane = 0; plane < plane_count_of(counter); plane++) {
		begin_sample(family);
		append_first_label(family->page, "plane", span_of(plane_name(plane)));
		if (reason != NULL)
			buffer_append_format(family->page, ",reason=\"%s\"", reason);
		buffer_append_format(family->page, "} %" PRIu64 "\n",
				     totals->named[plane][counter]);
	}
}

static const char *drop_reason_of(const struct counter_row *row) {
	bool is_drop = span_starts_with(span_of(row->figure.name), SPAN(DROP_PREFIX));
	return is_drop ? row->figure.name + strlen(DROP_PREFIX) : NULL;
}

static void print_counters(struct reports *reports, struct buffer *page) {
	static const struct figure drop = {"udp_dropped", "counter", "requests that got no reply"};
	struct totals totals = totals_since(&reports->baseline, reports->cache);
	// The queues give the busy time in seconds, as Prometheus wants it.
	for (const struct counter_row *row = counter_rows;
	     row < counter_rows + ARRAY_LENGTH(counter_rows); row++)
		if (drop_reason_of(row) == NULL && row->counter != COUNTER_dataplane_busy_us)
			print_counter(&(struct family){page, "", .figure = &row->figure}, &totals,
				      row->counter, NULL);
	struct family drops = {page, "", .figure = &drop};
	for (const struct counter_row *row = counter_rows;
	     row < counter_rows + ARRAY_LENGTH(counter_rows); row++)
		if (drop_reason_of(row) != NULL)
			print_counter(&drops, &totals, row->counter, drop_reason_of(row));
}

struct stat_row {
	const char *stat;
	struct figure figure;
};

// clang-format off
static const struct stat_row general_rows[] = {
	{"uptime", {"uptime_seconds", "gauge", "time since the control plane started"}},
	{"curr_items", {"items", "gauge", "values in the cache"}},
	{"bytes", {"item_bytes", "gauge", "their size, with keys and headers"}},
	{"limit_maxbytes", {"store_bytes", "gauge", "the size of the store"}},
	{"hash_bytes", {"index_bytes", "gauge", "the index's part of the store"}},
	{"retired_bytes", {"retired_bytes", "gauge", "memory that waits for a grace period"}},
	{"readers_stalled", {"readers_stalled", "gauge", "1 while the data plane blocks all reuse"}},
	{"dataplane_attached", {"dataplane_attached", "gauge", "1 if a data plane is serving"}},
	{"curr_connections", {"connections", "gauge", "connections open"}},
	{"max_connections", {"connection_limit", "gauge", "the most that may be open"}},
	{"buffer_bytes", {"buffer_bytes", "gauge", "unfinished requests and unsent replies"}},
	{"reload_failed", {"reload_failed", "gauge", "1 if the latest reload was refused"}},
};

static const struct stat_row pool_rows[] = {
	{"share_bytes", {"share_bytes", "gauge", "memory that other pools cannot take"}},
	{"page_bytes", {"page_bytes", "gauge", "memory that the pool has"}},
	{"items", {"items", "gauge", "values in the pool"}},
	{"bytes", {"item_bytes", "gauge", "their size, with keys and headers"}},
	{"get_hits", {"get_hits", "counter", "keys that a retrieval found"}},
	{"get_misses", {"get_misses", "counter", "keys that a retrieval did not find"}},
	{"evictions", {"evictions", "counter", "live values dropped to make room"}},
	{"outofmemory", {"no_memory", "counter", "writes refused for lack of memory"}},
	{"rule_warnings", {"rule_warnings", "counter", "values stored against a rule"}},
	{"rule_rejections", {"rule_rejections", "counter", "writes that a rule rejected"}},
};
// clang-format on

static void print_general_stat(void *page, struct span name, struct span value) {
	for (size_t i = 0; i < ARRAY_LENGTH(general_rows); i++) {
		if (!span_equal(name, span_of(general_rows[i].stat)))
			continue;
		begin_sample(&(struct family){page, "", .figure = &general_rows[i].figure});
		buffer_append_format(page, " %.*s\n", SPAN_FORMAT(value));
	}
}

// The name is POOL:STAT.
static void print_pool_stat(void *context, struct span name, struct span value) {
	struct family *family = context;
	const char *colon = memrchr(name.data, ':', name.length);
	struct span pool = {name.data, (size_t)(colon - name.data)};
	if (!span_equal(span_skip(name, pool.length + 1), span_of(family->stat)))
		return;
	begin_sample(family);
	append_first_label(family->page, "pool", pool);
	buffer_append_format(family->page, "} %.*s\n", SPAN_FORMAT(value));
}

static void print_pools(struct reports *reports, struct buffer *page) {
	for (size_t i = 0; i < ARRAY_LENGTH(pool_rows); i++) {
		struct family family = {page, "pool_", &pool_rows[i].figure,
					.stat = pool_rows[i].stat};
		struct stat_sink sink = {print_pool_stat, &family};
		stats_pools(reports, &(struct report_turn){.sink = &sink});
	}
}

static void print_queue_figure(void *context, const struct queue_report *queue) {
	struct family *family = context;
	begin_sample(family);
	append_first_label(family->page, "port", span_of(queue->port.text));
	buffer_append_format(
		family->page, ",queue=\"%u\",cpu=\"%u\",node=\"%d\"} " FIGURE_FORMAT "\n",
		queue->queue, queue->cpu, queue->node, queue->figures[family->position]);
}

static void print_port_figure(void *context, const struct port_report *port) {
	struct family *family = context;
	begin_sample(family);
	append_first_label(family->page, "port", span_of(port->name.text));
	buffer_append_format(family->page, "} " FIGURE_FORMAT "\n",
			     port->figures[family->position]);
}

static void print_data_plane(const struct reports *reports, struct buffer *page) {
	for (size_t i = 0; i < QUEUE_FIGURE_COUNT; i++)
		reports_visit_queues(
			reports, print_queue_figure,
			&(struct family){page, "queue_", &queue_figures[i], .position = i});
	for (size_t i = 0; i < PORT_FIGURE_COUNT; i++)
		reports_visit_ports(
			reports, print_port_figure,
			&(struct family){page, "port_", &port_figures[i], .position = i});
}

void metrics_print(struct reports *reports, bool healthy, struct buffer *page) {
	static const struct figure build = {"build_info", "gauge",
					    "1, with the version as a label"};
	static const struct figure health = {"healthy", "gauge", "1 if /health finds no fault"};
	begin_sample(&(struct family){page, "", .figure = &build});
	buffer_append(page, SPAN("{version=\"" MEMLANE_VERSION "\"} 1\n"));
	begin_sample(&(struct family){page, "", .figure = &health});
	buffer_append_format(page, " %d\n", healthy);
	struct stat_sink sink = {print_general_stat, page};
	stats_general(reports, &(struct report_turn){.sink = &sink});
	print_counters(reports, page);
	print_pools(reports, page);
	print_data_plane(reports, page);
}
