// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/plan_measure.h"

#include "cli/stats.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// Adds the arrays "queues" and "ports" to `sample`.
static int take_sample(const char *server, const struct credential_settings *credentials,
		       json_t *sample, struct error *error) {
	static const struct stats_group groups[] = {{"queues", "queues", "port"},
						    {"ports", "ports", "port"}};
	struct remote remote;
	int status = remote_open_as(&remote, server, credentials, error);
	if (status < 0)
		return status;
	for (size_t i = 0; i < ARRAY_LENGTH(groups) && status == 0; i++)
		status = stats_group_read(&groups[i], &remote, sample, error);
	remote_close(&remote);
	const json_t *queues = json_object_get(sample, "queues");
	if ((status == -EREMOTEIO && !remote_wants_password(error)) ||
	    (status == 0 && json_array_size(queues) == 0))
		return error_set(
			error, -ENODEV,
			"%s has no queues to measure; name a memlane whose data plane runs",
			server);
	for (size_t i = 0; i < json_array_size(queues) && status == 0; i++)
		if (field_number(json_array_get(queues, i), "polled") == 0)
			status = error_set(error, -ENODEV,
					   "a queue of %s is not being polled; see: memlane top",
					   server);
	return status;
}

// The position of the row for the same port and, if the rows are queues, the same queue. The size
// of `rows` if there is none.
static size_t find_row(const json_t *rows, const json_t *queue) {
	size_t position = 0;
	for (const json_t *row; (row = json_array_get(rows, position)) != NULL; position++) {
		const json_t *number = json_object_get(row, "queue");
		if (strcmp(field_text(row, "port"), field_text(queue, "port")) == 0 &&
		    (number == NULL || json_equal(number, json_object_get(queue, "queue"))))
			break;
	}
	return position;
}

static bool is_below(const json_t *row, const char *name, unsigned limit) {
	return field_number(row, name) >= 0 && field_number(row, name) < limit;
}

static int node_of(const json_t *row) {
	return is_below(row, "node", INT16_MAX) ? (int)field_number(row, "node") : NODE_UNKNOWN;
}

static int add_queue(struct measurement *measurement, const json_t *before, const json_t *after,
		     const json_t *ports, struct error *error) {
	size_t port = find_row(ports, after);
	if (measurement->queue_count == BALANCE_QUEUE_LIMIT ||
	    port >= MIN(json_array_size(ports), PORT_LIMIT) ||
	    !is_below(after, "queue", PORT_QUEUE_LIMIT) || !is_below(after, "cpu", CPU_SETSIZE))
		return error_set(error, -EPROTO, "the server shows a queue that no map can name");
	double busy_s = field_number(after, "busy_seconds") - field_number(before, "busy_seconds");
	double running_s =
		field_number(after, "running_seconds") - field_number(before, "running_seconds");
	if (before == NULL || busy_s < 0 || running_s <= 0)
		return error_set(error, -EAGAIN,
				 "the data plane restarted during the measurement; measure again");
	measurement->queues[measurement->queue_count++] = (struct measured_queue){
		.port = (unsigned)port,
		.number = (unsigned)field_number(after, "queue"),
		.port_node = node_of(json_array_get(ports, port)),
		.cpu = (unsigned)field_number(after, "cpu"),
		.cpu_node = node_of(after),
		.load = (unsigned)(MIN(busy_s / running_s, 1) * FULL_LOAD),
	};
	return 0;
}

static int compare_names(const void *left, const void *right) {
	const struct measured_queue *first = left, *second = right;
	return first->port != second->port ? (int)first->port - (int)second->port
					   : (int)first->number - (int)second->number;
}

int measure_queues(struct measurement *measurement, const char *server,
		   const struct credential_settings *credentials, unsigned duration_s,
		   struct error *error) {
	json_t *first = json_object();
	json_t *second = json_object();
	int status = take_sample(server, credentials, first, error);
	if (status == 0) {
		sleep(duration_s);
		status = take_sample(server, credentials, second, error);
	}
	const json_t *earlier = json_object_get(first, "queues");
	const json_t *later = json_object_get(second, "queues");
	measurement->queue_count = 0;
	for (size_t i = 0; i < json_array_size(later) && status == 0; i++) {
		const json_t *row = json_array_get(later, i);
		status = add_queue(measurement, json_array_get(earlier, find_row(earlier, row)),
				   row, json_object_get(second, "ports"), error);
	}
	json_decref(first);
	json_decref(second);
	qsort(measurement->queues, measurement->queue_count, sizeof(measurement->queues[0]),
	      compare_names);
	return status;
}
