// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/totals.h"

#include "common/base/assertions.h"

#include <stdlib.h>
#include <string.h>

enum combination {
	SUM,
	MINIMUM,
	MAXIMUM, // of a figure of the spool, which all clients share
};

static const struct gauge {
	const char *name;
	enum combination combination;
} gauges[] = {
	{"window_keys", SUM},     {"deletes_waiting", SUM}, {"late_bytes", SUM},
	{"local_bytes", SUM},     {"writes_pending", SUM},  {"up", MINIMUM},
	{"spool_bytes", MAXIMUM}, {"needs_flush", MAXIMUM},
};

static const struct gauge *find_gauge(const char *name) {
	for (size_t i = 0; i < ARRAY_LENGTH(gauges); i++)
		if (strcmp(gauges[i].name, name) == 0)
			return &gauges[i];
	return NULL;
}

bool library_counter_is_gauge(const char *name) {
	return find_gauge(name) != NULL;
}

bool totals_init(struct totals *totals, const struct memlane_config *config) {
	ASSERT(memlane_counter_name(CLIENT_COUNTER_LIMIT) == NULL);
	ASSERT(memlane_server_counter_name(SERVER_COUNTER_LIMIT) == NULL);
	*totals = (struct totals){
		.servers = calloc(memlane_config_server_count(config), sizeof(totals->servers[0])),
		.config = config,
	};
	return totals->servers != NULL;
}

void totals_free(struct totals *totals) {
	free(totals->servers);
	totals->servers = NULL;
}

void totals_add_counters(struct totals *totals, const struct counters *counters) {
	for (size_t i = 0; i < COUNTER_LIMIT; i++)
		totals->named[i] += atomic_load_explicit(&counters->named[i], memory_order_relaxed);
}

static uint64_t combine(const char *name, uint64_t total, uint64_t value) {
	const struct gauge *gauge = find_gauge(name);
	if (gauge == NULL || gauge->combination == SUM)
		return total + value;
	return gauge->combination == MINIMUM ? MIN(total, value) : MAX(total, value);
}

void totals_add_client(struct totals *totals, const struct memlane_client *client) {
	const char *name;
	for (size_t i = 0; (name = memlane_counter_name(i)) != NULL; i++)
		totals->client[i] += memlane_client_counter(client, name);
	for (size_t index = 0; index < memlane_config_server_count(totals->config); index++) {
		const struct memlane_server *server = memlane_config_server(totals->config, index);
		uint64_t *row = totals->servers[index];
		for (size_t i = 0; (name = memlane_server_counter_name(i)) != NULL; i++) {
			uint64_t value = memlane_client_server_counter(client, server, name);
			row[i] = totals->client_count == 0 ? value : combine(name, row[i], value);
		}
	}
	totals->client_count++;
}

// The row that `totals` has for a server of any config, or NULL.
static const uint64_t *find_row(const struct totals *totals, const struct memlane_server *wanted) {
	if (memlane_config_server(totals->config, wanted->index) == wanted)
		return totals->servers[wanted->index];
	for (size_t i = 0; i < memlane_config_server_count(totals->config); i++)
		if (strcmp(memlane_config_server(totals->config, i)->name, wanted->name) == 0)
			return totals->servers[i];
	return NULL;
}

static void add_row(uint64_t *row, const uint64_t *other, const char *(*name_of)(size_t index),
		    int sign) {
	for (size_t i = 0; other != NULL && name_of(i) != NULL; i++)
		if (!library_counter_is_gauge(name_of(i)))
			row[i] += (uint64_t)sign * other[i];
}

// A difference may wrap around. It comes right once the counters are added to it.
static void add_signed(struct totals *totals, const struct totals *other, int sign) {
	for (size_t i = 0; i < COUNTER_LIMIT; i++)
		totals->named[i] += (uint64_t)sign * other->named[i];
	add_row(totals->client, other->client, memlane_counter_name, sign);
	for (size_t i = 0; i < memlane_config_server_count(totals->config); i++)
		add_row(totals->servers[i],
			find_row(other, memlane_config_server(totals->config, i)),
			memlane_server_counter_name, sign);
}

void totals_add(struct totals *totals, const struct totals *other) {
	add_signed(totals, other, 1);
}

void totals_subtract(struct totals *totals, const struct totals *other) {
	add_signed(totals, other, -1);
}

static uint64_t find_value(const uint64_t *row, const char *(*name_of)(size_t index),
			   const char *name) {
	for (size_t i = 0; name_of(i) != NULL; i++)
		if (strcmp(name_of(i), name) == 0)
			return row[i];
	return 0;
}

uint64_t totals_of_client(const struct totals *totals, const char *name) {
	return find_value(totals->client, memlane_counter_name, name);
}

uint64_t totals_of_server(const struct totals *totals, size_t server, const char *name) {
	return find_value(totals->servers[server], memlane_server_counter_name, name);
}
