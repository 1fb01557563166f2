// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/stats.h"

#include "common/server/front_stats.h"

#include <inttypes.h>

#define METRIC_PREFIX "router_"
#define LIBRARY_HELP "libmemlane's figure of this name, over all threads"

// clang-format off
#define COUNTER_ROW(name, help) {COUNTER_METRIC(#name, help), COUNTER_##name},
static const struct counter_row {
	struct metric metric;
	enum counter counter;
} counter_rows[] = {
	COUNTER_ROW(get_hits, "keys that a retrieval found")
	COUNTER_ROW(get_misses, "keys that a retrieval did not find")
	COUNTER_ROW(store_too_large, "values refused for their size")
	COMMAND_COUNTERS(COUNTER_ROW)
	CONNECTION_COUNTERS(COUNTER_ROW)
};
// clang-format on

// Takes stats_lock. False if memory is short. Call end_reading() in either case.
static bool begin_reading(struct router *router, struct totals *totals) {
	pthread_mutex_lock(&router->stats_lock);
	if (!totals_init(totals, router->routing.config))
		return false;
	totals_add_counters(totals, &router->counters);
	for (size_t i = 0; i < router->settings->serving.threads; i++) {
		struct worker *worker = &router->workers[i];
		work_pause(&worker->work_lock);
		totals_add_counters(totals, &worker->counters);
		totals_add_client(totals, worker->service.client);
		work_unpause(&worker->work_lock);
	}
	totals_add(totals, &router->carried);
	return true;
}

static void end_reading(struct router *router, struct totals *totals) {
	totals_free(totals);
	pthread_mutex_unlock(&router->stats_lock);
}

static size_t count_servers_up(const struct totals *totals) {
	size_t count = 0;
	for (size_t i = 0; i < memlane_config_server_count(totals->config); i++)
		count += totals_of_server(totals, i, "up");
	return count;
}

static uint64_t spool_bytes(const struct totals *totals) {
	uint64_t bytes = 0;
	for (size_t i = 0; i < memlane_config_server_count(totals->config); i++)
		bytes += totals_of_server(totals, i, "spool_bytes");
	return bytes;
}

static double udp_read_ratio(const struct totals *totals) {
	uint64_t udp = totals_of_client(totals, "reads_udp");
	uint64_t all = udp + totals_of_client(totals, "reads_tcp");
	return all > 0 ? (double)udp / (double)all : 0;
}

static struct metric library_metric(const char *name) {
	// The servers' own `failures` make the metric of this name, with a label for each.
	if (strcmp(name, "server_failures") == 0)
		return (struct metric)NO_METRIC;
	return (struct metric){name, library_counter_is_gauge(name) ? "gauge" : "counter",
			       LIBRARY_HELP};
}

static void print_row(const struct stat_writer *writer, struct metric metric, uint64_t value) {
	stat_rows(writer, (const struct stat_row[]){{metric.name, value, metric}, {0}});
}

static void print_general(struct router *router, const struct totals *totals,
			  const struct stat_writer *writer) {
	front_stats_print_process(router->started_ms, writer);
	front_stats_print_general(&router->front, writer);
	const struct stat_row rows[] = {
		{"router", 1, NO_METRIC},
		{"servers", memlane_config_server_count(totals->config),
		 GAUGE_METRIC("servers", "servers in the cluster file or the list")},
		{"servers_up", count_servers_up(totals),
		 GAUGE_METRIC("servers_up", "those that every thread may read")},
		{"spool_bytes", spool_bytes(totals),
		 GAUGE_METRIC("spool_bytes", "deletes that wait on disk for their servers")},
		{"cmd_get", totals->named[COUNTER_get_hits] + totals->named[COUNTER_get_misses],
		 NO_METRIC},
		{0},
	};
	stat_rows(writer, rows);
	for (size_t i = 0; i < ARRAY_LENGTH(counter_rows); i++)
		if (counter_rows[i].counter != COUNTER_udp_commands_refused)
			print_row(writer, counter_rows[i].metric,
				  totals->named[counter_rows[i].counter]);
	for (size_t i = 0; memlane_counter_name(i) != NULL; i++)
		stat_rows(writer,
			  (const struct stat_row[]){{memlane_counter_name(i), totals->client[i],
						     library_metric(memlane_counter_name(i))},
						    {0}});
	stat_format(writer, "udp_read_ratio", "%.4f", udp_read_ratio(totals));
}

static void print_servers(struct router *router UNUSED, const struct totals *totals,
			  const struct stat_writer *writer) {
	for (size_t index = 0; index < memlane_config_server_count(totals->config); index++) {
		struct stat_scope scope;
		const struct stat_writer *scoped = stat_scope_open(
			&scope, writer, "%s:", memlane_config_server(totals->config, index)->name);
		for (size_t i = 0; memlane_server_counter_name(i) != NULL; i++)
			stat_number(scoped, memlane_server_counter_name(i),
				    totals->servers[index][i]);
	}
}

static void print_settings(struct router *router, const struct totals *totals UNUSED,
			   const struct stat_writer *writer) {
	const struct router_settings *settings = router->settings;
	front_stats_print_settings(&router->front, writer);
	stat_number(writer, "item_size_max", settings->value_limit_bytes);
	stat_yes_no(writer, "cas_enabled", true);
	stat_yes_no(writer, "flush_enabled", !settings->flush_disabled);
	stat_text(writer, "cluster_file",
		  settings->cluster_path ? settings->cluster_location : NULL);
	stat_text(writer, "from", settings->home_cluster);
	stat_text(writer, "placement", settings->placement);
	stat_text(writer, "spool", router->spool.path);
	stat_list(writer, "lease_prefixes", &settings->lease_prefixes, "NULL");
	stat_list(writer, "client", &settings->client_settings, "NULL");
}

static void print_connections(struct router *router, const struct totals *totals UNUSED,
			      const struct stat_writer *writer) {
	front_stats_print_listeners(&router->front, writer);
	for (size_t i = 0; i < router->settings->serving.threads; i++)
		front_stats_print_connections(&router->workers[i].loop.connections, writer);
}

static void print_nothing(struct router *router UNUSED, const struct totals *totals UNUSED,
			  const struct stat_writer *writer UNUSED) {
}

static const struct group {
	const char *name;
	void (*print)(struct router *router, const struct totals *totals,
		      const struct stat_writer *writer);
} groups[] = {
	{"", print_general},
	{"servers", print_servers},
	{"settings", print_settings},
	{"conns", print_connections},
	// Monitoring tools ask every memcached for these.
	{"items", print_nothing},
	{"slabs", print_nothing},
	{"sizes", print_nothing},
};

bool stats_print_group(struct router_service *service, struct span name, stat_emitter *emit,
		       void *context) {
	struct worker *worker = (struct worker *)service;
	const struct group *group = groups;
	while (!span_equal(name, span_of(group->name)))
		if (++group == groups + ARRAY_LENGTH(groups))
			return false;
	struct totals totals;
	work_end(&worker->work_lock);
	if (begin_reading(worker->router, &totals))
		group->print(worker->router, &totals, &(struct stat_writer){emit, context});
	end_reading(worker->router, &totals);
	work_begin(&worker->work_lock);
	return true;
}

void stats_reset(struct router_service *service) {
	struct worker *worker = (struct worker *)service;
	struct totals totals;
	work_end(&worker->work_lock);
	if (begin_reading(worker->router, &totals))
		totals_subtract(&worker->router->carried, &totals);
	end_reading(worker->router, &totals);
	work_begin(&worker->work_lock);
}

static void print_server_metrics(const struct totals *totals, struct buffer *page) {
	for (size_t i = 0; memlane_server_counter_name(i) != NULL; i++) {
		struct metric metric = library_metric(memlane_server_counter_name(i));
		struct metric_family family = {page, &metric, .prefix = METRIC_PREFIX "server_"};
		for (size_t index = 0; index < memlane_config_server_count(totals->config);
		     index++) {
			metric_begin_labelled(&family, "server",
					      memlane_config_server(totals->config, index)->name);
			buffer_append_format(page, "} %" PRIu64 "\n", totals->servers[index][i]);
		}
	}
}

static void print_latency(const struct router *router, struct buffer *page) {
	static const struct metric metric =
		HISTOGRAM_METRIC("request_duration_seconds",
				 "from a worker's waking for a request until the reply is ready");
	struct histogram_total reads = {0}, writes = {0};
	for (size_t i = 0; i < router->settings->serving.threads; i++) {
		histogram_add(&reads, &router->workers[i].counters.read_latency);
		histogram_add(&writes, &router->workers[i].counters.write_latency);
	}
	struct metric_family family = {page, &metric, .prefix = METRIC_PREFIX};
	metric_histogram(&family, "kind", "read", &reads);
	metric_histogram(&family, "kind", "write", &writes);
}

static void print_metrics(struct router *router, const struct totals *totals, struct buffer *page) {
	static const struct metric build =
		GAUGE_METRIC("build_info", "1, with the version as a label");
	static const struct metric ratio =
		GAUGE_METRIC("udp_read_ratio", "the share of keys that were answered over UDP");
	struct metric_family pattern = {page, .prefix = METRIC_PREFIX};
	struct stat_writer writer = stat_writer_of_metrics(&pattern);
	metric_begin_sample(&(struct metric_family){page, &build, .prefix = METRIC_PREFIX});
	buffer_append(page, SPAN("{version=\"" MEMLANE_VERSION "\"} 1\n"));
	print_row(&writer, (struct metric)GAUGE_METRIC("healthy", "1 if /health answers 200"),
		  count_servers_up(totals) > 0);
	print_general(router, totals, &writer);
	metric_begin_sample(&(struct metric_family){page, &ratio, .prefix = METRIC_PREFIX});
	buffer_append_format(page, " %.4f\n", udp_read_ratio(totals));
	print_server_metrics(totals, page);
	print_latency(router, page);
}

bool stats_print_metrics(void *router, struct buffer *page) {
	struct totals totals;
	bool is_read = begin_reading(router, &totals);
	if (is_read)
		print_metrics(router, &totals, page);
	end_reading(router, &totals);
	return is_read;
}

// One server that is down is no fault of the router's. Were it one, a supervisor would restart the
// routers of all application hosts at once.
static bool print_health(const struct totals *totals, struct buffer *page) {
	bool healthy = count_servers_up(totals) > 0;
	buffer_append(page, healthy ? SPAN("healthy\n") : SPAN("no server is up\n"));
	for (size_t i = 0; i < memlane_config_server_count(totals->config); i++)
		if (!totals_of_server(totals, i, "up"))
			buffer_append_format(page, "%s is down\n",
					     memlane_config_server(totals->config, i)->name);
	return healthy;
}

bool stats_print_health(void *router, struct buffer *page) {
	struct totals totals;
	bool healthy = begin_reading(router, &totals) && print_health(&totals, page);
	end_reading(router, &totals);
	return healthy;
}
