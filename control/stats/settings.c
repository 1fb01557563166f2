// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats settings`: memcached's names where the meaning is the same, then our own.

#include "stats/state.h"

static const char *yes_or_no(bool answer) {
	return answer ? "yes" : "no";
}

void stats_settings(struct reports *reports, const struct report_turn *turn) {
	const struct cache_settings *settings = cache_settings(reports->cache);
	const struct store *store = cache_store(reports->cache);
	const struct stat_sink *sink = turn->sink;
	stat_number(sink, "maxbytes", settings->size_bytes);
	reports->facts.settings(reports->facts.server, sink);
	stat_text(sink, "evictions", settings->refuse_when_full ? "off" : "on");
	stat_format(sink, "growth_factor", "%.2f", settings->growth_factor);
	stat_number(sink, "chunk_size", settings->smallest_chunk_bytes);
	stat_text(sink, "cas_enabled", yes_or_no(!settings->cas_disabled));
	stat_number(sink, "item_size_max", settings->value_limit_bytes);
	stat_number(sink, "slab_chunk_max", store->geometry.chunk_limit_bytes);
	stat_text(sink, "hash_algorithm", "xxh3");
	stat_text(sink, "memory_file", settings->store_path ? settings->store_path : "NULL");

	stat_number(sink, "page_size", store_page_bytes(store));
	stat_text(sink, "huge_pages", yes_or_no(store->huge_pages));
	stat_text(sink, "memory_locked", yes_or_no(settings->lock_memory));
	stat_number(sink, "lease_seconds", settings->lease_s);
	stat_number(sink, "stale_seconds", settings->stale_s);
	stat_number(sink, "cold_after_seconds", settings->cold_after_s);
	stat_text(sink, "strict_pools", yes_or_no(settings->plan.strict));
}
