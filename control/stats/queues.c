// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/queues.h"

#include "common/store/grace.h"
#include "stats/state.h"

// An lcore polls at least every 10 ms, and asks itself a get every 250 ms. The rest allows for a
// busy host.
#define SILENCE_LIMIT_MS 2000
#define BYTES_PER_MEGABIT 125000.0

#define FIGURE_ROW(name, type, help) {#name, #type, help},
const struct figure queue_figures[] = {QUEUE_FIGURES(FIGURE_ROW)};
const struct figure port_figures[] = {PORT_FIGURES(FIGURE_ROW)};

static struct port_name name_of_port(const struct store *store, unsigned position) {
	const char *text = store->header->dataplane.ports[position % STATUS_PORT_LIMIT].name;
	struct port_name name = {0};
	struct buffer escaped = buffer_fixed(name.text, sizeof(name.text) - 1);
	buffer_append_escaped(&escaped, (struct span){text, strnlen(text, STATUS_NAME_BYTES)});
	return name;
}

static const struct queue_status *status_at(const struct store *store, size_t position) {
	return &store->lanes[position / LANE_QUEUE_LIMIT].queues[position % LANE_QUEUE_LIMIT];
}

static size_t status_count(const struct store *store) {
	return (size_t)store->geometry.lane_count * LANE_QUEUE_LIMIT;
}

bool reports_data_plane_is_attached(const struct store *store) {
	return store_has_data_plane(store) &&
	       store->header->dataplane.ports[0].state == PORT_STATE_OPEN;
}

bool reports_have_seen_queues(const struct reports *reports) {
	const struct store *store = cache_store(reports->cache);
	uint64_t started_ms = reports->started_ms + store->header->clock_offset_ms;
	for (size_t i = 0; i < status_count(store); i++)
		if (status_at(store, i)->polled_ms >= started_ms)
			return true;
	return store->header->dataplane.ports[0].closed_ms >= started_ms;
}

static struct queue_report report_of_queue(const struct store *store,
					   const struct queue_status *status, bool attached) {
	uint64_t cycles_per_s = store->header->dataplane.cycles_per_s;
	double cycle_s = cycles_per_s > 0 ? 1 / (double)cycles_per_s : 0;
	uint64_t polled_ms = status->polled_ms;
	uint64_t answered_ms = status->answered_ms;
	uint64_t now_ms = store_now_ms(store);
	uint64_t silence_ms = now_ms - MIN(polled_ms, now_ms);
	return (struct queue_report){
		.port = name_of_port(store, status->port),
		.queue = status->queue,
		.cpu = status->cpu,
		.node = status->node,
		.figures =
			{
				[QUEUE_packets] = (double)status->packets,
				[QUEUE_bursts] = (double)status->bursts,
				[QUEUE_busy_seconds] = (double)status->busy_cycles * cycle_s,
				[QUEUE_running_seconds] = (double)status->total_cycles * cycle_s,
				[QUEUE_nic_drops] = (double)status->nic_drops,
				[QUEUE_silence_seconds] = (double)silence_ms / 1000,
				[QUEUE_polled] = attached && silence_ms <= SILENCE_LIMIT_MS,
				[QUEUE_answering] =
					attached && (answered_ms == 0 ||
						     now_ms <= answered_ms + SILENCE_LIMIT_MS),
			},
	};
}

size_t reports_visit_queues(const struct reports *reports,
			    void (*visit)(void *context, const struct queue_report *queue),
			    void *context) {
	const struct store *store = cache_store(reports->cache);
	bool attached = store_has_data_plane(store);
	if (!attached && !reports_have_seen_queues(reports))
		return 0;
	size_t count = 0;
	for (size_t i = 0; i < status_count(store); i++) {
		if (status_at(store, i)->polled_ms == 0)
			continue;
		struct queue_report report = report_of_queue(store, status_at(store, i), attached);
		visit(context, &report);
		count++;
	}
	return count;
}

static struct port_report report_of_port(const struct store *store, unsigned position,
					 bool attached) {
	const struct port_status *status = &store->header->dataplane.ports[position];
	enum exception_state exception = status->exception;
	return (struct port_report){
		.name = name_of_port(store, position),
		.node = status->node,
		.state = status->state,
		.first_missing = status->first_missing,
		.figures =
			{
				[PORT_link_up] = status->link_up != 0,
				[PORT_link_bytes_per_second] =
					status->speed_mbps * BYTES_PER_MEGABIT,
				[PORT_has_exception_port] = exception != EXCEPTION_NONE,
				[PORT_kernel_path_up] = exception == EXCEPTION_NONE ||
							(attached && exception == EXCEPTION_UP),
				[PORT_missed] = (double)status->missed,
				[PORT_no_buffer] = (double)status->no_buffer,
				[PORT_errors] = (double)status->errors,
				[PORT_to_kernel] = (double)status->to_kernel,
				[PORT_from_kernel] = (double)status->from_kernel,
				[PORT_exception_drops] = (double)status->exception_drops,
				[PORT_open] = attached && status->state == PORT_STATE_OPEN,
				[PORT_missing_addresses] = status->missing_count,
				[PORT_mtu_bytes] = status->mtu_bytes,
			},
	};
}

void reports_visit_ports(const struct reports *reports,
			 void (*visit)(void *context, const struct port_report *port),
			 void *context) {
	const struct store *store = cache_store(reports->cache);
	bool attached = store_has_data_plane(store);
	if (!attached && !reports_have_seen_queues(reports))
		return;
	uint32_t count = store->header->dataplane.port_count;
	for (unsigned i = 0; i < MIN(count, STATUS_PORT_LIMIT); i++) {
		struct port_report report = report_of_port(store, i, attached);
		visit(context, &report);
	}
}

// Rows are numbered from 1.
struct listing {
	const struct stat_sink *sink;
	size_t count;
	struct stat_scope scope;
};

static const struct stat_sink *open_row(struct listing *listing, const struct port_name *port) {
	const struct stat_sink *row =
		stat_scope_open(&listing->scope, listing->sink, "%zu:", ++listing->count);
	stat_format(row, "port", "%s", port->text);
	return row;
}

static void print_queue(void *listing, const struct queue_report *queue) {
	const struct stat_sink *row = open_row(listing, &queue->port);
	stat_number(row, "queue", queue->queue);
	stat_number(row, "cpu", queue->cpu);
	stat_format(row, "node", "%d", queue->node);
	for (size_t i = 0; i < QUEUE_FIGURE_COUNT; i++)
		stat_format(row, queue_figures[i].name, FIGURE_FORMAT, queue->figures[i]);
}

static void print_port(void *listing, const struct port_report *port) {
	const struct stat_sink *row = open_row(listing, &port->name);
	stat_format(row, "node", "%d", port->node);
	for (size_t i = 0; i < PORT_FIGURE_COUNT; i++)
		stat_format(row, port_figures[i].name, FIGURE_FORMAT, port->figures[i]);
}

void stats_queues(struct reports *reports, const struct report_turn *turn) {
	reports_visit_queues(reports, print_queue, &(struct listing){.sink = turn->sink});
}

void stats_ports(struct reports *reports, const struct report_turn *turn) {
	reports_visit_ports(reports, print_port, &(struct listing){.sink = turn->sink});
}
