// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// From two samples to rates.

#include "cli/top.h"

#include "common/base/clock.h"

#include <errno.h>

#define DROP_PREFIX "udp_dropped_"
#define HOT_KEY_ROWS 10

static const struct source {
	const char *member;
	struct stats_group group;
} sources[] = {
	{"general", {"", NULL, "version"}},   {"queues", {"queues", "rows", "port"}},
	{"ports", {"ports", "rows", "port"}}, {"pools", {"pools", NULL, ""}},
	{"hot", {"hot", "rows", "key"}},
};

// A group that the server refuses stays empty: memcached has only the first, and -X bars the last.
int top_take_sample(const char *server, json_t **sample, struct error *error) {
	struct remote remote;
	*sample = json_object();
	int status = remote_open(&remote, server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < ARRAY_LENGTH(sources) && status == 0; i++) {
		json_t *report = json_object();
		json_object_set_new(*sample, sources[i].member, report);
		status = stats_group_read(&sources[i].group, &remote, report, error);
		if (i == 0)
			json_object_set_new(*sample, "time_s",
					    json_real((double)clock_steady_ns() / 1e9));
		else if (status == -EREMOTEIO)
			status = 0;
	}
	remote_close(&remote);
	return status;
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

// A count that has fallen was started again in between.
static double rise(struct change change, const char *name) {
	double before = field_number(change.before, name), after = field_number(change.after, name);
	return after >= before ? after - before : after;
}

static double rate(struct change change, const char *name) {
	return rise(change, name) / change.seconds;
}

static double ratio(double part, double whole) {
	return whole > 0 ? part / whole : 0;
}

static void set_real(json_t *object, const char *name, double value) {
	json_object_set_new(object, name, json_real(value));
}

static json_t *copy_fields(const json_t *source, const char *const *names) {
	json_t *copy = json_object();
	for (; *names != NULL; names++)
		json_object_set(copy, *names, json_object_get(source, *names));
	return copy;
}

static void set_gets(json_t *object, struct change change) {
	double hits = rate(change, "get_hits"), gets = hits + rate(change, "get_misses");
	set_real(object, "gets_per_second", gets);
	json_object_set_new(object, "hit_ratio", gets > 0 ? json_real(hits / gets) : json_null());
	set_real(object, "evictions_per_second", rate(change, "evictions"));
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
	if (field_number(change.after, "running_seconds") <
	    field_number(change.before, "running_seconds"))
		change.before = NULL;
	json_t *queue =
		copy_fields(change.after, (const char *[]){"port", "queue", "cpu", "node", NULL});
	json_object_set_new(queue, "polled",
			    json_boolean(field_number(change.after, "polled") != 0));
	set_real(queue, "packets_per_second", rate(change, "packets"));
	set_real(queue, "busy_share",
		 MIN(ratio(rise(change, "busy_seconds"), rise(change, "running_seconds")), 1));
	set_real(queue, "mean_burst", ratio(rise(change, "packets"), rise(change, "bursts")));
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

static json_t *view_of_drops(struct change general) {
	json_t *drops = json_object();
	const char *name;
	json_t *count;
	json_object_foreach((json_t *)general.after, name, count) {
		if (span_starts_with(span_of(name), SPAN(DROP_PREFIX)))
			set_real(drops, name + strlen(DROP_PREFIX), rate(general, name));
	}
	return drops;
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
		json_array_append_new(views, pool);
	}
	return views;
}

static json_t *view_of_hot_keys(const json_t *hot) {
	const json_t *rows = json_object_get(hot, "rows");
	json_t *keys = json_array();
	for (size_t i = 0; i < MIN(json_array_size(rows), HOT_KEY_ROWS); i++)
		json_array_append(keys, json_array_get(rows, i));
	return keys;
}

static json_t *view_of_cache(struct change general) {
	json_t *cache =
		copy_fields(general.after, (const char *[]){"curr_items", "bytes", "limit_maxbytes",
							    "curr_connections", NULL});
	set_gets(cache, general);
	set_real(cache, "dataplane_gets_per_second",
		 rate(general, "dataplane_get_hits") + rate(general, "dataplane_get_misses"));
	set_real(cache, "sets_per_second", rate(general, "cmd_set"));
	return cache;
}

json_t *top_make_view(const json_t *before, const json_t *after) {
	struct change all = {before, after,
			     field_number(after, "time_s") - field_number(before, "time_s")};
	struct change general = change_of(all, "general");
	json_t *view = copy_fields(general.after,
				   (const char *[]){"version", "memlane_version", "uptime", NULL});
	json_t *queues = view_of_rows(change_of(all, "queues"), view_of_queue);
	json_t *cores = view_of_cores(queues);
	set_real(view, "interval_seconds", all.seconds);
	json_object_set_new(view, "dataplane_attached",
			    json_boolean(field_number(general.after, "dataplane_attached") != 0));
	json_object_set_new(view, "queues", queues);
	json_object_set_new(view, "queue_imbalance", imbalance_of(queues));
	json_object_set_new(view, "cores", cores);
	json_object_set_new(view, "core_imbalance", imbalance_of(cores));
	json_object_set_new(view, "ports", view_of_rows(change_of(all, "ports"), view_of_port));
	json_object_set_new(view, "drops_per_second", view_of_drops(general));
	json_object_set_new(view, "cache", view_of_cache(general));
	json_object_set_new(view, "pools", view_of_pools(change_of(all, "pools")));
	json_object_set_new(view, "hot_keys", view_of_hot_keys(json_object_get(after, "hot")));
	return view;
}
