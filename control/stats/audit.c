// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/audit.h"

#include <sched.h>

#define PROGRESS_INTERVAL_MS 1000

void eviction_counts_init(struct eviction_counts *evictions) {
	for (size_t i = 0; i < EVICTION_SHARDS; i++)
		pthread_mutex_init(&evictions->shards[i].lock, NULL);
}

void eviction_counts_add(struct eviction_counts *evictions, struct span key) {
	struct eviction_shard *shard =
		&evictions->shards[(unsigned)sched_getcpu() % EVICTION_SHARDS];
	pthread_mutex_lock(&shard->lock);
	prefix_stats_add(&shard->prefixes, key, &(struct prefix_counts){.evicted = 1});
	pthread_mutex_unlock(&shard->lock);
}

void eviction_counts_reset(struct eviction_counts *evictions) {
	for (size_t i = 0; i < EVICTION_SHARDS; i++) {
		struct eviction_shard *shard = &evictions->shards[i];
		pthread_mutex_lock(&shard->lock);
		if (shard->prefixes.total.evicted > 0)
			memset(&shard->prefixes, 0, sizeof(shard->prefixes));
		pthread_mutex_unlock(&shard->lock);
	}
}

void audit_start(struct audit *audit, struct eviction_counts *evictions) {
	audit->progress_due_ms = clock_steady_ms() + PROGRESS_INTERVAL_MS;
	for (size_t i = 0; i < EVICTION_SHARDS; i++) {
		struct eviction_shard *shard = &evictions->shards[i];
		pthread_mutex_lock(&shard->lock);
		if (shard->prefixes.total.evicted > 0)
			prefix_stats_merge(&audit->prefixes, &shard->prefixes);
		pthread_mutex_unlock(&shard->lock);
	}
}

void audit_visit(void *context, const struct cache_walk_item *visited) {
	struct audit *audit = context;
	struct prefix_counts counts = {
		.items = 1,
		.bytes = item_total_bytes(visited->item),
		.without_ttl = item_deadline_s(visited->item) == DEADLINE_NEVER,
	};
	prefix_stats_add(&audit->prefixes, item_key(visited->item), &counts);
}

static void print_counts(const struct stat_writer *writer, const struct prefix_counts *counts) {
	stat_number(writer, "items", counts->items);
	stat_number(writer, "bytes", counts->bytes);
	stat_number(writer, "without_ttl", counts->without_ttl);
	stat_number(writer, "evicted", counts->evicted);
}

static void print_row(const struct stat_writer *writer, const struct prefix_entry *row) {
	const char *role = prefix_role(prefix_text(row));
	stat_bytes(writer, "prefix", prefix_text(row));
	print_counts(writer, &row->counts);
	if (role != NULL)
		stat_text(writer, "role", role);
}

void audit_print(struct audit *audit, const struct stat_writer *writer) {
	struct stat_scope scope;
	prefix_stats_summarize(&audit->prefixes, &audit->summary);
	print_counts(stat_scope_open(&scope, writer, "total:"), &audit->prefixes.total);
	for (size_t i = 0; i < audit->summary.row_count; i++)
		print_row(stat_scope_open(&scope, writer, "%zu:", i + 1), &audit->summary.rows[i]);
	print_counts(stat_scope_open(&scope, writer, "other:"), &audit->summary.other);
}

void audit_print_progress(struct audit *audit, const struct stat_writer *writer) {
	uint64_t now_ms = clock_steady_ms();
	if (now_ms < audit->progress_due_ms)
		return;
	audit->progress_due_ms = now_ms + PROGRESS_INTERVAL_MS;
	stat_number(writer, "scanned", audit->prefixes.total.items);
}
