// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane top`. It takes a sample of the server's stats at each interval, and turns each two
// samples into a view: a JSON object of rates, which docs/monitoring.md describes. It prints the
// view as it is, or as tables.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stats.h"
#include "common/base/clock.h"

#include <curses.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define DROP_PREFIX "udp_dropped_"
#define HOT_KEY_ROWS 10

// ---- From samples to a view ----

static const struct source {
	const char *member;
	struct stats_group group;
	bool of_router; // a router is asked for these and the first, a server for the others
} sources[] = {
	{"general", .group = {"", NULL, "version"}},
	{"queues", .group = {"queues", "rows", "port"}},
	{"ports", .group = {"ports", "rows", "port"}},
	{"pools", .group = {"pools", NULL, ""}},
	{"hot", .group = {"hot", "rows", "key"}},
	{"servers", .group = {"servers", NULL, ""}, .of_router = true},
};

// For a sample or a view.
static bool is_router(const json_t *general) {
	return field_number(general, "router") != 0;
}

// A sample has a member for each group of stats, and the time. A group that the server refuses
// stays empty: memcached has only the first, and memlane's -X forbids `hot`.
static int take_sample(const char *server, json_t **sample, struct error *error) {
	struct remote remote;
	*sample = json_object();
	int status = remote_open(&remote, server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < ARRAY_LENGTH(sources) && status == 0; i++) {
		if (i > 0 && sources[i].of_router != is_router(json_object_get(*sample, "general")))
			continue;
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

static void set_real(json_t *object, const char *name, double value) {
	json_object_set_new(object, name, json_real(value));
}

static void set_share(json_t *object, const char *name, double part, double whole) {
	json_object_set_new(object, name,
			    whole > 0 ? json_real(MIN(part / whole, 1)) : json_null());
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
	set_share(object, "hit_ratio", hits, gets);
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
		set_real(pool, "evictions_per_second", rate(change_of(pools, name), "evictions"));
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
	set_real(cache, "evictions_per_second", rate(general, "evictions"));
	set_real(cache, "dataplane_gets_per_second",
		 rate(general, "dataplane_get_hits") + rate(general, "dataplane_get_misses"));
	set_real(cache, "sets_per_second", rate(general, "cmd_set"));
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
	json_object_set_new(view, "drops_per_second", view_of_drops(general));
	json_object_set_new(view, "cache", view_of_cache(general));
	json_object_set_new(view, "pools", view_of_pools(change_of(all, "pools")));
	json_object_set_new(view, "hot_keys", view_of_hot_keys(json_object_get(all.after, "hot")));
}

static json_t *make_view(const json_t *before, const json_t *after) {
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

// ---- A view as text, 80 columns wide but for long keys ----

enum style {
	STYLE_TEXT,
	STYLE_WHOLE,
	STYLE_AMOUNT, // 12.3k
	STYLE_BYTES, // 12.3M, in powers of 1024
	STYLE_SHARE,
	STYLE_GOOD_IF_TRUE, // yes or NO
	STYLE_BAD_IF_TRUE, // YES or no
};

// A table's columns end with an empty one.
struct column {
	const char *title;
	const char *field;
	enum style style;
	int width; // negative to align left
};

struct cell {
	char text[1024];
};

static void format_scaled(struct cell *cell, double value, double step, const char *units) {
	for (; value >= 999.95 && units[1] != '\0'; units++)
		value /= step;
	bool whole = *units == ' ' && (value >= 100 || value == (double)(long)value);
	snprintf(cell->text, sizeof(cell->text), "%.*f%.*s", !whole, value, *units != ' ', units);
}

static struct cell cell_of(const json_t *object, const char *field, enum style style) {
	const json_t *value = json_object_get(object, field);
	struct cell cell = {"-"};
	if (value == NULL || json_is_null(value))
		return cell;
	double number = json_number_value(value);
	switch (style) {
	case STYLE_TEXT:
		snprintf(cell.text, sizeof(cell.text), "%s", field_text(object, field));
		break;
	case STYLE_WHOLE:
		snprintf(cell.text, sizeof(cell.text), "%.0f", number);
		break;
	case STYLE_AMOUNT:
		format_scaled(&cell, number, 1000, " kMGT");
		break;
	case STYLE_BYTES:
		format_scaled(&cell, number, KIBIBYTE, " KMGT");
		break;
	case STYLE_SHARE:
		snprintf(cell.text, sizeof(cell.text), "%.1f%%", 100 * number);
		break;
	case STYLE_BAD_IF_TRUE:
		snprintf(cell.text, sizeof(cell.text), "%s", json_is_true(value) ? "YES" : "no");
		break;
	case STYLE_GOOD_IF_TRUE:
		snprintf(cell.text, sizeof(cell.text), "%s", json_is_true(value) ? "yes" : "NO");
		break;
	}
	return cell;
}

// The titles, if `row` is NULL.
static void describe_row(struct buffer *text, const struct column *columns, const json_t *row) {
	for (const struct column *column = columns; column->title != NULL; column++)
		buffer_append_format(text, "%*s%c", column->width,
				     row ? cell_of(row, column->field, column->style).text
					 : column->title,
				     column[1].title != NULL ? ' ' : '\n');
}

static void describe_table(struct buffer *text, const struct column *columns, const json_t *rows) {
	if (json_array_size(rows) == 0)
		return;
	buffer_append(text, SPAN("\n"));
	describe_row(text, columns, NULL);
	for (size_t i = 0; i < json_array_size(rows); i++)
		describe_row(text, columns, json_array_get(rows, i));
}

// clang-format off
static const struct column queue_columns[] = {
	{"PORT", "port", STYLE_TEXT, -15},
	{"QUEUE", "queue", STYLE_WHOLE, 5},
	{"CPU", "cpu", STYLE_WHOLE, 4},
	{"NODE", "node", STYLE_WHOLE, 4},
	{"PACKETS/S", "packets_per_second", STYLE_AMOUNT, 10},
	{"BUSY", "busy_share", STYLE_SHARE, 7},
	{"BURST", "mean_burst", STYLE_AMOUNT, 6},
	{"NIC-DROPS/S", "nic_drops_per_second", STYLE_AMOUNT, 12},
	{"POLLED", "polled", STYLE_GOOD_IF_TRUE, 7},
	{0},
};

static const struct column core_columns[] = {
	{"CPU", "cpu", STYLE_WHOLE, -15},
	{"QUEUES", "queues", STYLE_WHOLE, 10},
	{"NODE", "node", STYLE_WHOLE, 4},
	{"PACKETS/S", "packets_per_second", STYLE_AMOUNT, 10},
	{"BUSY", "busy_share", STYLE_SHARE, 7},
	{0},
};

static const struct column port_columns[] = {
	{"PORT", "port", STYLE_TEXT, -15},
	{"LINK", "link", STYLE_TEXT, 4},
	{"MISSED/S", "missed_per_second", STYLE_AMOUNT, 9},
	{"NO-BUF/S", "no_buffer_per_second", STYLE_AMOUNT, 9},
	{"ERRORS/S", "errors_per_second", STYLE_AMOUNT, 9},
	{"EXCEPTION", "exception_port", STYLE_TEXT, 10},
	{"KERNEL/S", "to_kernel_per_second", STYLE_AMOUNT, 9},
	{"LOST/S", "exception_drops_per_second", STYLE_AMOUNT, 7},
	{0},
};

static const struct column cache_columns[] = {
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, -8},
	{"BY-LCORES", "dataplane_gets_per_second", STYLE_AMOUNT, 9},
	{"HITS", "hit_ratio", STYLE_SHARE, 7},
	{"SETS/S", "sets_per_second", STYLE_AMOUNT, 7},
	{"EVICTIONS/S", "evictions_per_second", STYLE_AMOUNT, 12},
	{"ITEMS", "curr_items", STYLE_AMOUNT, 7},
	{"BYTES", "bytes", STYLE_BYTES, 7},
	{"STORE", "limit_maxbytes", STYLE_BYTES, 7},
	{"CONNS", "curr_connections", STYLE_AMOUNT, 6},
	{0},
};

static const struct column pool_columns[] = {
	{"POOL", "pool", STYLE_TEXT, -18},
	{"HITS", "hit_ratio", STYLE_SHARE, 7},
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, 7},
	{"EVICTIONS/S", "evictions_per_second", STYLE_AMOUNT, 12},
	{"ITEMS", "items", STYLE_AMOUNT, 7},
	{"BYTES", "bytes", STYLE_BYTES, 7},
	{"SHARE", "share_bytes", STYLE_BYTES, 7},
	{0},
};

static const struct column key_columns[] = {
	{"SHARE", "share", STYLE_SHARE, -7},
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, -8},
	{"HOT KEY", "key", STYLE_TEXT, 0},
	{0},
};

static const struct column client_columns[] = {
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, -8},
	{"HITS", "hit_ratio", STYLE_SHARE, 7},
	{"BY-UDP", "udp_share", STYLE_SHARE, 7},
	{"LOSS", "loss_share", STYLE_SHARE, 7},
	{"SETS/S", "sets_per_second", STYLE_AMOUNT, 7},
	{"CONNS", "curr_connections", STYLE_AMOUNT, 6},
	{0},
};

static const struct column server_columns[] = {
	{"SERVER", "server", STYLE_TEXT, -22},
	{"UP", "up", STYLE_GOOD_IF_TRUE, 3},
	{"READS/S", "reads_per_second", STYLE_AMOUNT, 8},
	{"BY-UDP", "udp_share", STYLE_SHARE, 7},
	{"LOSS", "loss_share", STYLE_SHARE, 7},
	{"FAILURES/S", "failures_per_second", STYLE_AMOUNT, 11},
	{"SPOOL", "spool_bytes", STYLE_BYTES, 7},
	{"FLUSH", "needs_flush", STYLE_BAD_IF_TRUE, 6},
	{0},
};
// clang-format on

static void describe_drops(struct buffer *text, json_t *drops) {
	buffer_append(text, SPAN("Drops a second:"));
	size_t length = text->length;
	const char *reason;
	json_t *rate;
	json_object_foreach(drops, reason, rate) {
		if (json_number_value(rate) > 0)
			buffer_append_format(text, " %s %s", reason,
					     cell_of(drops, reason, STYLE_AMOUNT).text);
	}
	buffer_append(text, text->length == length ? SPAN(" none\n") : SPAN("\n"));
}

static void describe_data_plane(struct buffer *text, const json_t *view) {
	const json_t *queues = json_object_get(view, "queues");
	const json_t *cores = json_object_get(view, "cores");
	describe_table(text, queue_columns, queues);
	// With a core for each queue, this table would say the same again.
	if (json_array_size(cores) < json_array_size(queues))
		describe_table(text, core_columns, cores);
	describe_table(text, port_columns, json_object_get(view, "ports"));
	buffer_append(text, SPAN("\n"));
	if (field_number(view, "queue_imbalance") > 0)
		buffer_append_format(text, "Imbalance (busiest / mean): queues %.2f, cores %.2f\n",
				     field_number(view, "queue_imbalance"),
				     field_number(view, "core_imbalance"));
	describe_drops(text, json_object_get(view, "drops_per_second"));
}

static void describe_router(struct buffer *text, const json_t *view) {
	buffer_append(text, SPAN("router\n\n"));
	describe_row(text, client_columns, NULL);
	describe_row(text, client_columns, json_object_get(view, "clients"));
	describe_table(text, server_columns, json_object_get(view, "servers"));
}

static void describe_server(struct buffer *text, const json_t *view) {
	bool is_attached = json_is_true(json_object_get(view, "dataplane_attached"));
	buffer_append(text, is_attached ? SPAN("data plane attached\n") : SPAN("no data plane\n"));
	describe_data_plane(text, view);
	buffer_append(text, SPAN("\n"));
	describe_row(text, cache_columns, NULL);
	describe_row(text, cache_columns, json_object_get(view, "cache"));
	describe_table(text, pool_columns, json_object_get(view, "pools"));
	describe_table(text, key_columns, json_object_get(view, "hot_keys"));
}

static void describe_view(const char *server, const json_t *view, struct buffer *text) {
	buffer_append_escaped(text, span_of(server));
	if (json_object_get(view, "memlane_version") != NULL)
		buffer_append_format(text, "  memlane %s", field_text(view, "memlane_version"));
	else
		buffer_append_format(text, "  %s", field_text(view, "version"));
	buffer_append_format(text, "  up %.0f s  ", field_number(view, "uptime"));
	if (is_router(view))
		describe_router(text, view);
	else
		describe_server(text, view);
}

// ---- The command ----

struct top {
	const char *server;
	double interval_s;
	bool once;
	bool json;
	json_t *sample; // the latest; NULL if there is none or it failed
	struct buffer text;
};

static const struct option_row option_rows[] = {
	REMOTE_SERVER_OPTION(struct top),
	{"interval", 'i', OPTION_REAL, offsetof(struct top, interval_s), "SECONDS", "1", 0, 3600,
	 "the time that each view covers, 0.1 at least"},
	{"once", 0, OPTION_FLAG, offsetof(struct top, once), .help = "print one view and exit"},
	{"json", 0, OPTION_FLAG, offsetof(struct top, json),
	 .help = "print each view as a line of JSON"},
};

static int interval_ms(const struct top *top) {
	return (int)(MAX(top->interval_s, 0.1) * 1000);
}

static int append_json(const char *bytes, size_t length, void *text) {
	buffer_append(text, (struct span){bytes, length});
	return 0;
}

// Takes a sample. If there was one before, the text becomes the view of what has happened since.
static int advance(struct top *top, struct error *error) {
	json_t *before = top->sample;
	int status = take_sample(top->server, &top->sample, error);
	buffer_truncate(&top->text, 0);
	if (status < 0) {
		json_decref(top->sample);
		top->sample = NULL;
	} else if (before != NULL) {
		json_t *view = make_view(before, top->sample);
		if (top->json)
			json_dump_callback(view, append_json, &top->text, JSON_REAL_PRECISION(6));
		else
			describe_view(top->server, view, &top->text);
		json_decref(view);
	}
	json_decref(before);
	return status;
}

// Stops when the output cannot be written, which the caller then reports.
static int print_views(struct top *top, struct error *error) {
	do {
		poll(NULL, 0, interval_ms(top));
		int status = advance(top, error);
		if (status < 0)
			return status;
		printf("%.*s%s", SPAN_FORMAT(buffer_span(&top->text)),
		       top->json || !top->once ? "\n" : "");
	} while (!top->once && fflush(stdout) == 0 && !ferror(stdout));
	return 0;
}

// Draws the text from line `first` on. Returns how many of its lines lie below the screen.
static int draw(struct span text, int first) {
	int row = -first;
	erase();
	for (const char *end; text.length > 0 && (end = memchr(text.data, '\n', text.length));
	     row++) {
		int length = (int)(end - text.data);
		if (row >= 0 && row < LINES - 1)
			mvaddnstr(row, 0, text.data, MIN(length, COLS));
		text = span_skip(text, (size_t)length + 1);
	}
	int hidden = MAX(row - (LINES - 1), 0);
	attrset(A_REVERSE);
	mvaddstr(LINES - 1, 0, hidden > 0 || first > 0 ? " q quits, arrows scroll " : " q quits ");
	attrset(A_NORMAL);
	refresh();
	return hidden;
}

// Keeps the text on the screen for an interval. False if the user quits.
static bool show(const struct top *top, int *first) {
	uint64_t due_ms = clock_steady_ms() + (uint64_t)interval_ms(top);
	for (uint64_t now_ms; (now_ms = clock_steady_ms()) < due_ms;) {
		int hidden = draw(buffer_span(&top->text), *first);
		timeout((int)(due_ms - now_ms));
		int key = getch();
		// After a hang-up isatty() fails, and getch() would never block again.
		if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
			return false;
		if (key == KEY_DOWN || key == KEY_NPAGE)
			*first += MIN(key == KEY_DOWN ? 1 : LINES - 1, hidden);
		if (key == KEY_UP || key == KEY_PPAGE)
			*first -= MIN(key == KEY_UP ? 1 : LINES - 1, *first);
	}
	return true;
}

// If the server goes away this keeps trying, so that a restart can be watched.
static int show_views(struct top *top, struct error *error) {
	SCREEN *screen = newterm(NULL, stdout, stdin);
	if (screen == NULL)
		return error_set(error, -ENOTTY,
				 "cannot drive this terminal; set TERM, or give --once");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	for (int first = 0; show(top, &first);) {
		if (advance(top, error) == 0)
			continue;
		buffer_append_escaped(&top->text, span_of(error->text));
		buffer_append(&top->text, SPAN("\nTrying again.\n"));
		first = 0;
	}
	endwin();
	delscreen(screen);
	return 0;
}

int top_main(int argc, char **argv) {
	static const struct option_table table = {
		"memlane top", NULL,
		"Show the load of each queue and core, then drops, hits, pools and hot keys.\n"
		"Of a router, show each server's health, its share of reads by UDP, loss and "
		"spool.",
		option_rows, ARRAY_LENGTH(option_rows)};
	struct top top = {.text = buffer_growing(SIZE_MAX)};
	struct error error;
	options_set_defaults(&table, &top);
	int status = options_parse(&table, &top, argc, argv, &error);
	if (status >= 0)
		status = advance(&top, &error);
	bool on_screen = !top.once && !top.json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	if (status >= 0)
		status = on_screen ? show_views(&top, &error) : print_views(&top, &error);
	json_decref(top.sample);
	buffer_free(&top.text);
	return command_exit_status(status, &error);
}
