// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The data plane's queues and ports, as store/status.h has them. The two tables feed `stats
// queues`, `stats ports` and the metrics. Their counts start with the data plane.

#pragma once

#include "stats/reports.h"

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

struct figure {
	const char *name;
	const char *type;
	const char *help;
};

extern const struct figure queue_figures[QUEUE_FIGURE_COUNT];
extern const struct figure port_figures[PORT_FIGURE_COUNT];

// Whole numbers are printed as such.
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

// Whether a data plane holds the store, and has not said that its port is closed.
bool reports_data_plane_is_attached(const struct store *store);

// Whether a data plane has polled, or waited for its port, since this control plane started.
bool reports_have_seen_queues(const struct reports *reports);

// These pass over what a data plane left in the store before this control plane's time. The first
// returns the number of queues.
size_t reports_visit_queues(const struct reports *reports,
			    void (*visit)(void *context, const struct queue_report *queue),
			    void *context);
void reports_visit_ports(const struct reports *reports,
			 void (*visit)(void *context, const struct port_report *port),
			 void *context);
