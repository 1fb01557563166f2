// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/queues.h"

#include "common/store/grace.h"

// An lcore polls at least every 10 ms, and tests itself with a get every 250 ms. The limit is
// much longer, so that a busy host does not count as a fault.
#define SILENCE_LIMIT_MS 2000
#define BYTES_PER_MEGABIT 125000.0

#define METRIC_ROW(name, type, help) {#name, #type, help},
const struct metric queue_metrics[] = {QUEUE_FIGURES(METRIC_ROW)};
const struct metric port_metrics[] = {PORT_FIGURES(METRIC_ROW)};

static struct port_name name_of_port(const struct store *store, size_t position) {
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

static bool has_run_since(const struct store *store, uint64_t since_ms) {
	for (size_t i = 0; i < status_count(store); i++)
		if (status_at(store, i)->polled_ms >= since_ms)
			return true;
	// One that waited for its port all the time has never polled.
	return store->header->dataplane.ports[0].closed_ms >= since_ms;
}

struct dataplane_view dataplane_view_of(const struct store *store, uint64_t started_ms) {
	bool is_running = store_has_data_plane(store);
	return (struct dataplane_view){
		.store = store,
		.is_running = is_running,
		.has_run = is_running ||
			   has_run_since(store, started_ms + store->header->clock_offset_ms),
		.is_attached =
			is_running && store->header->dataplane.ports[0].state == PORT_STATE_OPEN,
	};
}

static struct queue_report report_of_queue(const struct store *store,
					   const struct queue_status *status, bool is_running) {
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
				[QUEUE_polled] = is_running && silence_ms <= SILENCE_LIMIT_MS,
				[QUEUE_answering] =
					is_running && (answered_ms == 0 ||
						       now_ms <= answered_ms + SILENCE_LIMIT_MS),
			},
	};
}

bool dataplane_next_queue(const struct dataplane_view *view, size_t *position,
			  struct queue_report *queue) {
	while (view->has_run && *position < status_count(view->store)) {
		const struct queue_status *status = status_at(view->store, (*position)++);
		if (status->polled_ms != 0) {
			*queue = report_of_queue(view->store, status, view->is_running);
			return true;
		}
	}
	return false;
}

static struct port_report report_of_port(const struct store *store, size_t position,
					 bool is_running) {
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
							(is_running && exception == EXCEPTION_UP),
				[PORT_missed] = (double)status->missed,
				[PORT_no_buffer] = (double)status->no_buffer,
				[PORT_errors] = (double)status->errors,
				[PORT_to_kernel] = (double)status->to_kernel,
				[PORT_from_kernel] = (double)status->from_kernel,
				[PORT_exception_drops] = (double)status->exception_drops,
				[PORT_open] = is_running && status->state == PORT_STATE_OPEN,
				[PORT_missing_addresses] = status->missing_count,
				[PORT_mtu_bytes] = status->mtu_bytes,
			},
	};
}

bool dataplane_next_port(const struct dataplane_view *view, size_t *position,
			 struct port_report *port) {
	uint32_t count = view->store->header->dataplane.port_count;
	if (!view->has_run || *position >= MIN(count, STATUS_PORT_LIMIT))
		return false;
	*port = report_of_port(view->store, (*position)++, view->is_running);
	return true;
}

void dataplane_print_queues(const struct dataplane_view *view, const struct stat_sink *sink) {
	struct queue_report queue;
	for (size_t position = 0, number = 1; dataplane_next_queue(view, &position, &queue);
	     number++) {
		struct stat_scope scope;
		const struct stat_sink *row = stat_scope_open(&scope, sink, "%zu:", number);
		stat_format(row, "port", "%s", queue.port.text);
		stat_number(row, "queue", queue.queue);
		stat_number(row, "cpu", queue.cpu);
		stat_format(row, "node", "%d", queue.node);
		for (size_t i = 0; i < QUEUE_FIGURE_COUNT; i++)
			stat_format(row, queue_metrics[i].name, FIGURE_FORMAT, queue.figures[i]);
	}
}

void dataplane_print_ports(const struct dataplane_view *view, const struct stat_sink *sink) {
	struct port_report port;
	for (size_t position = 0, number = 1; dataplane_next_port(view, &position, &port);
	     number++) {
		struct stat_scope scope;
		const struct stat_sink *row = stat_scope_open(&scope, sink, "%zu:", number);
		stat_format(row, "port", "%s", port.name.text);
		stat_format(row, "node", "%d", port.node);
		for (size_t i = 0; i < PORT_FIGURE_COUNT; i++)
			stat_format(row, port_metrics[i].name, FIGURE_FORMAT, port.figures[i]);
	}
}
