// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/top_text.h"

#include "cli/views/hot_keys.h"
#include "cli/views/misses.h"
#include "cli/views/requests.h"
#include "cli/views/table.h"
#include "cli/views/top_view.h"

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
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, -6},
	{"BY-LCORES", "dataplane_gets_per_second", STYLE_AMOUNT, 9},
	{"HITS", "hit_ratio", STYLE_SHARE, 6},
	{"SETS/S", "sets_per_second", STYLE_AMOUNT, 6},
	{"DELETES/S", "deletes_per_second", STYLE_AMOUNT, 9},
	{"EVICTIONS/S", "evictions_per_second", STYLE_AMOUNT, 11},
	{"ITEMS", "curr_items", STYLE_AMOUNT, 6},
	{"BYTES", "bytes", STYLE_BYTES, 6},
	{"STORE", "limit_maxbytes", STYLE_BYTES, 6},
	{"CONNS", "curr_connections", STYLE_AMOUNT, 5},
	{0},
};

static const struct column cluster_columns[] = {
	{"SERVER", "server", STYLE_TEXT, -15},
	{"STATE", "state", STYLE_TEXT, -5},
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, 6},
	{"HITS", "hit_ratio", STYLE_SHARE, 6},
	{"SETS/S", "sets_per_second", STYLE_AMOUNT, 6},
	{"DELS/S", "deletes_per_second", STYLE_AMOUNT, 6},
	{"EVICT/S", "evictions_per_second", STYLE_AMOUNT, 7},
	{"ITEMS", "curr_items", STYLE_AMOUNT, 6},
	{"BYTES", "bytes", STYLE_BYTES, 6},
	{"BUSY", "busiest_core_share", STYLE_SHARE, 6},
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
	buffer_append(text, SPAN("router\n"));
	describe_figures(text, client_columns, json_object_get(view, "clients"));
	describe_table(text, server_columns, json_object_get(view, "servers"));
}

// What a server's view and a cluster's have in common.
static void describe_traffic(struct buffer *text, const json_t *view) {
	if (field_number(json_object_get(view, "cache"), "restart_pending") > 0)
		buffer_append(text, SPAN("\nSettings wait for a restart; `memlane stats settings` "
					 "names them.\n"));
	misses_describe(text, "Misses a second", json_object_get(view, "misses_per_second"));
	describe_table(text, pool_columns, json_object_get(view, "pools"));
	requests_describe(text, json_object_get(view, "requests"), MEASURE_RATES);
	sizing_describe(text, json_object_get(view, "sizing"));
	hot_keys_describe(text, json_object_get(view, "hot_keys"),
			  json_object_get(view, "hot_sets"), json_object_get(view, "hot_deletes"));
}

static void describe_server(struct buffer *text, const json_t *view) {
	bool is_attached = json_is_true(json_object_get(view, "dataplane_attached"));
	buffer_append(text, is_attached ? SPAN("data plane attached\n") : SPAN("no data plane\n"));
	describe_data_plane(text, view);
	describe_figures(text, cache_columns, json_object_get(view, "cache"));
	describe_traffic(text, view);
}

void view_describe(struct buffer *text, const char *name, const json_t *view) {
	buffer_append_escaped(text, span_of(name));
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

void cluster_view_describe(struct buffer *text, const char *name, const json_t *view) {
	const json_t *servers = json_object_get(view, "servers");
	buffer_append_escaped(text, span_of(name));
	buffer_append_format(text, "  %zu server%s\n", json_array_size(servers),
			     json_array_size(servers) == 1 ? "" : "s");
	describe_servers(text, cluster_columns, servers, "cache", json_object_get(view, "cache"));
	buffer_append(text, SPAN("\n"));
	describe_drops(text, json_object_get(view, "drops_per_second"));
	describe_traffic(text, view);
}
