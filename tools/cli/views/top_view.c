// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/top_view.h"

#include "cli/views/figures.h"
#include "cli/views/hot_keys.h"
#include "cli/views/misses.h"
#include "cli/views/requests.h"
#include "cli/views/survey.h"
#include "common/base/clock.h"

#include <errno.h>

#define DROP_PREFIX "udp_dropped_"

static int sample_server(struct remote *remote, json_t *sample, struct error *error) {
	static const struct stats_group groups[] = {
		{"queues", "rows", "port"}, {"ports", "rows", "port"}, {"pools", NULL, ""}};
	int status = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(groups) && status == 0; i++)
		status = read_group_if_allowed(&groups[i], remote, sample, groups[i].name, error);
	if (status == 0)
		status = requests_read(remote, sample, error);
	if (status == 0)
		status = sizing_read(remote, sample, error);
	if (status < 0)
		return status;
	json_t *hot = json_object();
	status = hot_keys_read(remote, hot, error);
	json_object_set_new(sample, "hot", hot);
	return status == -EREMOTEIO ? 0 : status;
}

int sample_take(const void *context UNUSED, struct remote *remote, json_t *sample,
		struct error *error) {
	static const struct stats_group general_group = {"", NULL, "version"};
	static const struct stats_group servers_group = {"servers", NULL, ""};
	json_t *general = json_object();
	int status = stats_group_read(&general_group, remote, general, error);
	bool of_router = is_router(general);
	json_object_set_new(sample, "general", general);
	set_real(sample, "time_s", (double)clock_steady_ns() / 1e9);
	if (status < 0)
		return status;
	return of_router ? read_group_if_allowed(&servers_group, remote, sample, "servers", error)
			 : sample_server(remote, sample, error);
}

// One object as it was and as it is.
struct change {
	const json_t *before;
	const json_t *after;
	double seconds;
};

static struct change change_of(struct change outer, const char *member) {
	return (struct change){json_object_get(outer.before, member),
			       json_object_get(outer.after, member), outer.seconds};
}

// A counter that has fallen was restarted from 0 between the samples.
static double increase(struct change change, const char *name) {
	double before = field_number(change.before, name), after = field_number(change.after, name);
	return after >= before ? after - before : after;
}

static double rate(struct change change, const char *name) {
	return increase(change, name) / change.seconds;
}

static double ratio(double part, double whole) {
	return whole > 0 ? part / whole : 0;
}

static void set_hit_ratio(json_t *object) {
	set_share(object, "hit_ratio", field_number(object, "hits_per_second"),
		  field_number(object, "gets_per_second"));
}

static void set_gets(json_t *object, struct change change) {
	double hits = rate(change, "get_hits");
	set_real(object, "gets_per_second", hits + rate(change, "get_misses"));
	set_real(object, "hits_per_second", hits);
	set_hit_ratio(object);
}

// A queue or a port is known by its name, since a new core map changes the order of the rows. One
// that has just appeared shows no rates.
static struct change change_of_row(struct change group, const json_t *row) {
	const json_t *rows = json_object_get(group.before, "rows");
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *earlier = json_array_get(rows, i);
		if (strcmp(field_text(earlier, "port"), field_text(row, "port")) == 0 &&
		    field_number(earlier, "queue") == field_number(row, "queue"))
			return (struct change){earlier, row, group.seconds};
	}
	return (struct change){row, row, group.seconds};
}

static json_t *view_of_queue(struct change change) {
	// If the data plane has restarted, all its counters have started from 0.
	if (field_number(change.after, "running_seconds") <
	    field_number(change.before, "running_seconds"))
		change.before = NULL;
	json_t *queue =
		copy_fields(change.after, (const char *[]){"port", "queue", "cpu", "node", NULL});
	json_object_set_new(queue, "polled",
			    json_boolean(field_number(change.after, "polled") != 0));
	set_real(queue, "packets_per_second", rate(change, "packets"));
	set_real(queue, "busy_share",
		 MIN(ratio(increase(change, "busy_seconds"), increase(change, "running_seconds")),
		     1));
	set_real(queue, "mean_burst",
		 ratio(increase(change, "packets"), increase(change, "bursts")));
	set_real(queue, "nic_drops_per_second", rate(change, "nic_drops"));
	return queue;
}

static json_t *view_of_port(struct change change) {
	const json_t *now = change.after;
	const char *exception = field_number(now, "kernel_path_up") != 0 ? "up" : "down";
	json_t *port = copy_fields(now, (const char *[]){"port", "node", NULL});
	json_object_set_new(port, "link",
			    json_string(field_number(now, "link_up") != 0 ? "up" : "down"));
	json_object_set_new(
		port, "exception_port",
		json_string(field_number(now, "has_exception_port") != 0 ? exception : "none"));
	set_real(port, "missed_per_second", rate(change, "missed"));
	set_real(port, "no_buffer_per_second", rate(change, "no_buffer"));
	set_real(port, "errors_per_second", rate(change, "errors"));
	set_real(port, "to_kernel_per_second", rate(change, "to_kernel"));
	set_real(port, "exception_drops_per_second", rate(change, "exception_drops"));
	return port;
}

static json_t *view_of_rows(struct change group, json_t *(*view_of_row)(struct change change)) {
	const json_t *rows = json_object_get(group.after, "rows");
	json_t *views = json_array();
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_array_append_new(views,
				      view_of_row(change_of_row(group, json_array_get(rows, i))));
	return views;
}

static json_t *core_of(json_t *cores, const json_t *queue) {
	for (size_t i = 0; i < json_array_size(cores); i++)
		if (field_number(json_array_get(cores, i), "cpu") == field_number(queue, "cpu"))
			return json_array_get(cores, i);
	json_array_append_new(cores, copy_fields(queue, (const char *[]){"cpu", "node", NULL}));
	return json_array_get(cores, json_array_size(cores) - 1);
}

static json_t *view_of_cores(const json_t *queues) {
	static const char *const sums[] = {"packets_per_second", "busy_share"};
	json_t *cores = json_array();
	for (size_t i = 0; i < json_array_size(queues); i++) {
		const json_t *queue = json_array_get(queues, i);
		json_t *core = core_of(cores, queue);
		json_object_set_new(core, "queues",
				    json_integer((json_int_t)field_number(core, "queues") + 1));
		for (size_t sum = 0; sum < ARRAY_LENGTH(sums); sum++)
			set_real(core, sums[sum],
				 field_number(core, sums[sum]) + field_number(queue, sums[sum]));
	}
	return cores;
}

// The busiest row's rate over the mean.
static json_t *imbalance_of(const json_t *rows) {
	double most = 0, sum = 0;
	for (size_t i = 0; i < json_array_size(rows); i++) {
		double packets = field_number(json_array_get(rows, i), "packets_per_second");
		most = MAX(most, packets);
		sum += packets;
	}
	return sum > 0 ? json_real(most * (double)json_array_size(rows) / sum) : json_null();
}

// The rates of the counters whose names begin with `prefix`, under the rest of their names.
static json_t *rates_with_prefix(struct change general, const char *prefix) {
	json_t *rates = json_object();
	const char *name;
	json_t *count;
	json_object_foreach((json_t *)general.after, name, count) {
		if (span_starts_with(span_of(name), span_of(prefix)))
			set_real(rates, name + strlen(prefix), rate(general, name));
	}
	return rates;
}

static json_t *view_of_pools(struct change pools) {
	json_t *views = json_array();
	const char *name;
	json_t *figures;
	json_object_foreach((json_t *)pools.after, name, figures) {
		json_t *pool = copy_fields(figures,
					   (const char *[]){"items", "bytes", "share_bytes", NULL});
		json_object_set_new(pool, "pool", json_string(name));
		set_gets(pool, change_of(pools, name));
		set_real(pool, "evictions_per_second", rate(change_of(pools, name), "evictions"));
		json_array_append_new(views, pool);
	}
	return views;
}

// The greatest `field` of any row. It is null if no row has one.
static void set_busiest_share(json_t *cache, const json_t *rows, const char *field) {
	json_t *most = json_null();
	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *share = json_object_get(json_array_get(rows, i), field);
		if (json_is_number(share) && json_number_value(share) >= json_number_value(most))
			most = share;
	}
	json_object_set(cache, "busiest_core_share", most);
}

static json_t *view_of_cache(struct change general, const json_t *cores) {
	json_t *cache = copy_fields(general.after,
				    (const char *[]){"curr_items", "bytes", "limit_maxbytes",
						     "curr_connections", "restart_pending", NULL});
	set_busiest_share(cache, cores, "busy_share");
	set_gets(cache, general);
	set_real(cache, "evictions_per_second", rate(general, "evictions"));
	set_real(cache, "dataplane_gets_per_second",
		 rate(general, "dataplane_get_hits") + rate(general, "dataplane_get_misses"));
	set_real(cache, "sets_per_second", rate(general, "cmd_set"));
	set_real(cache, "deletes_per_second",
		 rate(general, "delete_hits") + rate(general, "delete_misses"));
	return cache;
}

// How a router's reads travelled, to one server or to all.
static void set_reads(json_t *object, struct change change) {
	double by_udp = rate(change, "reads_udp"), reads = by_udp + rate(change, "reads_tcp");
	set_real(object, "reads_per_second", reads);
	set_share(object, "udp_share", by_udp, reads);
	set_share(object, "loss_share", rate(change, "udp_requests_lost"),
		  rate(change, "udp_requests"));
}

// A server that a reload has just added shows no rates.
static json_t *view_of_servers(struct change servers) {
	json_t *views = json_array();
	const char *name;
	json_t *figures;
	json_object_foreach((json_t *)servers.after, name, figures) {
		struct change change = change_of(servers, name);
		change.before = change.before != NULL ? change.before : figures;
		json_t *server = json_pack("{s:s,s:b,s:b}", "server", name, "up",
					   field_number(figures, "up") != 0, "needs_flush",
					   field_number(figures, "needs_flush") != 0);
		json_object_set(server, "spool_bytes", json_object_get(figures, "spool_bytes"));
		set_reads(server, change);
		set_real(server, "failures_per_second", rate(change, "failures"));
		json_array_append_new(views, server);
	}
	return views;
}

static void add_router_figures(json_t *view, struct change all) {
	struct change general = change_of(all, "general");
	json_t *clients = copy_fields(general.after, (const char *[]){"curr_connections", NULL});
	set_gets(clients, general);
	set_real(clients, "sets_per_second", rate(general, "cmd_set"));
	set_reads(clients, general);
	json_object_set_new(view, "clients", clients);
	json_object_set_new(view, "servers", view_of_servers(change_of(all, "servers")));
}

static void add_server_figures(json_t *view, struct change all) {
	struct change general = change_of(all, "general");
	json_t *queues = view_of_rows(change_of(all, "queues"), view_of_queue);
	json_t *cores = view_of_cores(queues);
	json_object_set_new(view, "dataplane_attached",
			    json_boolean(field_number(general.after, "dataplane_attached") != 0));
	json_object_set_new(view, "queues", queues);
	json_object_set_new(view, "queue_imbalance", imbalance_of(queues));
	json_object_set_new(view, "cores", cores);
	json_object_set_new(view, "core_imbalance", imbalance_of(cores));
	json_object_set_new(view, "ports", view_of_rows(change_of(all, "ports"), view_of_port));
	json_object_set_new(view, "drops_per_second", rates_with_prefix(general, DROP_PREFIX));
	json_object_set_new(view, "cache", view_of_cache(general, cores));
	json_object_set_new(view, "misses_per_second", rates_with_prefix(general, MISS_PREFIX));
	json_object_set_new(view, "pools", view_of_pools(change_of(all, "pools")));
	// The server works these out by itself, so the later sample has them.
	json_object_update_new(
		view, copy_fields(all.after, (const char *[]){"sizing", "requests", "hot", NULL}));
}

json_t *view_of_samples(const json_t *before, const json_t *after) {
	struct change all = {before, after,
			     field_number(after, "time_s") - field_number(before, "time_s")};
	json_t *view = copy_fields(
		json_object_get(after, "general"),
		(const char *[]){"version", "memlane_version", "router", "uptime", NULL});
	set_real(view, "interval_seconds", all.seconds);
	if (is_router(view))
		add_router_figures(view, all);
	else
		add_server_figures(view, all);
	return view;
}

json_t *view_of_cluster(json_t *entries) {
	json_t *cache = sum_of_members(entries, "cache");
	json_t *pools = sum_of_rows(entries, "pools", "pool", NULL);
	json_t *caches = members_of(entries, "cache");
	set_hit_ratio(cache);
	set_busiest_share(cache, caches, "busiest_core_share");
	json_decref(caches);
	for (size_t i = 0; i < json_array_size(pools); i++)
		set_hit_ratio(json_array_get(pools, i));
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		json_object_set(json_object_get(entry, "hot"), "server",
				json_object_get(entry, "server"));
	}
	json_t *hot = members_of(entries, "hot");
	json_t *view = json_object();
	json_object_set_new(view, "cache", cache);
	json_object_set_new(view, "pools", pools);
	json_object_set_new(view, "drops_per_second", sum_of_members(entries, "drops_per_second"));
	json_object_set_new(view, "misses_per_second",
			    sum_of_members(entries, "misses_per_second"));
	json_object_set_new(view, "sizing", sizing_sum(entries));
	json_object_set_new(view, "requests", requests_sum(entries));
	json_object_set_new(view, "hot", hot_keys_sum(hot));
	json_object_set_new(view, "servers", entries);
	json_decref(hot);
	return view;
}

// A router's view, and the entry of a server that did not answer, have nothing to finish.
static void finish_one(json_t *view, size_t count) {
	json_t *hot = json_object_get(view, "hot");
	if (hot == NULL)
		return;
	requests_finish(json_object_get(view, "requests"), MEASURE_RATES, count);
	hot_keys_keep(hot, count);
	json_object_set(view, "hot_keys", json_object_get(hot, "keys"));
	json_object_set(view, "hot_sets", json_object_get(hot, "sets"));
	json_object_set(view, "hot_deletes", json_object_get(hot, "deletes"));
	json_object_del(view, "hot");
}

void view_finish(json_t *view, size_t count) {
	const json_t *servers = json_object_get(view, "servers");
	for (size_t i = 0; i < json_array_size(servers); i++)
		finish_one(json_array_get(servers, i), count);
	finish_one(view, count);
}
