// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats queues` and `stats ports`: the data plane's receive queues and ports, from what it
// publishes in the store (common/store/status.h). A row of the two tables here becomes both a stat
// and a metric, and queues.c gives it its value. The counts start when the data plane does.

#pragma once

#include "cache/cache.h"
#include "stats/writer.h"

// X(name, Prometheus type, help)
#define QUEUE_FIGURES(X)                                                                     \
	X(packets, counter, "packets received")                                              \
	X(bursts, counter, "polls that brought at least one packet")                         \
	X(busy_seconds, counter, "time spent on the queue's packets")                        \
	X(running_seconds, counter, "time since the queue was started")                      \
	X(nic_drops, counter, "packets that the NIC dropped, if its driver counts by queue") \
	X(silence_seconds, gauge, "time since the queue was last seen to be polled")         \
	X(polled, gauge, "1 if the queue is being polled")                                   \
	X(answering, gauge, "1 if its lcore answers the gets that it asks itself")

#define PORT_FIGURES(X)                                                                          \
	X(link_up, gauge, "1 if the link is up")                                                 \
	X(link_bytes_per_second, gauge, "the link's speed, or 0 if it is unknown")               \
	X(has_exception_port, gauge, "1 if the kernel's traffic passes through the data plane")  \
	X(kernel_path_up, gauge, "0 if there is an exception port and it is down")               \
	X(missed, counter, "packets that the NIC dropped because a receive ring was full")       \
	X(no_buffer, counter, "times that the driver found no buffer for a receive ring")        \
	X(errors, counter, "packets that the NIC dropped as faulty")                             \
	X(to_kernel, counter, "packets passed to the kernel through the exception port")         \
	X(from_kernel, counter, "packets sent for the kernel")                                   \
	X(exception_drops, counter, "packets lost on the way to or from the kernel")             \
	X(open, gauge, "0 if the interface has gone, or refuses XDP")                            \
	X(missing_addresses, gauge, "addresses that the kernel lacks, where no get is answered") \
	X(mtu_bytes, gauge, "the link's MTU, or 0 if it is unknown")

// clang-format off
#define QUEUE_ENUMERATOR(name, type, help) QUEUE_##name,
#define PORT_ENUMERATOR(name, type, help) PORT_##name,
enum queue_figure { QUEUE_FIGURES(QUEUE_ENUMERATOR) QUEUE_FIGURE_COUNT };
enum port_figure { PORT_FIGURES(PORT_ENUMERATOR) PORT_FIGURE_COUNT };
// clang-format on

extern const struct metric queue_metrics[QUEUE_FIGURE_COUNT];
extern const struct metric port_metrics[PORT_FIGURE_COUNT];

// Prints a whole number without a point or an exponent.
#define FIGURE_FORMAT "%.15g"

// Printable ASCII.
struct port_name {
	char text[4 * STATUS_NAME_BYTES + 1];
};

struct queue_report {
	struct port_name port;
	unsigned queue;
	unsigned cpu;
	int node;
	double figures[QUEUE_FIGURE_COUNT];
};

struct port_report {
	struct port_name name;
	int node;
	enum port_state state;
	struct in6_addr first_missing; // if any address is missing
	double figures[PORT_FIGURE_COUNT];
};

// What is known of the data plane at one moment. Its status stays in the store after it has ended.
struct dataplane_view {
	const struct store *store;
	bool is_running; // it holds its lock on the store
	// It runs, or has run since this control plane started. Otherwise the status is of an
	// earlier time, and no queue or port is shown.
	bool has_run;
	bool is_attached; // it runs, and has not said that its port is closed
};

// `started_ms` is when this control plane started, on the steady clock.
struct dataplane_view dataplane_view_of(const struct store *store, uint64_t started_ms);

// Each gives the next one, or false after the last. Start with `position` at 0.
bool dataplane_next_queue(const struct dataplane_view *view, size_t *position,
			  struct queue_report *queue);
bool dataplane_next_port(const struct dataplane_view *view, size_t *position,
			 struct port_report *port);

void dataplane_print_queues(const struct dataplane_view *view, const struct stat_sink *sink);
void dataplane_print_ports(const struct dataplane_view *view, const struct stat_sink *sink);
