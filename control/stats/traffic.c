// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/traffic.h"

// A longer prefix gets its own row with this share of its parent's samples. Below that its last
// word is more likely a user's name than a kind of key.
#define OWN_ROW_SHARE 0.05
// After a few quiet minutes a row's weight is this low, and it gives up its slot.
#define FORGOTTEN_BELOW_SAMPLES 1e-45

_Static_assert(sizeof(struct traffic_name) == sizeof(struct in6_addr) + 2 + PREFIX_TEXT_BYTES,
	       "padding would be hashed");

static const struct {
	const char *count_name;
	const char *rate_name;
} columns[TRAFFIC_COLUMNS] = {
	[TRAFFIC_HITS] = {"hits", "hits_per_second"},
	[TRAFFIC_MISSES] = {"misses", "misses_per_second"},
	[TRAFFIC_SETS] = {"sets", "sets_per_second"},
	[TRAFFIC_DELETES] = {"deletes", "deletes_per_second"},
};

static enum traffic_column column_of(enum key_outcome outcome) {
	switch (outcome) {
	case KEY_HIT:
		return TRAFFIC_HITS;
	case KEY_SET:
		return TRAFFIC_SETS;
	case KEY_DELETE:
		return TRAFFIC_DELETES;
	default:
		return TRAFFIC_MISSES;
	}
}

static bool is_empty(const struct traffic_row *row) {
	for (size_t column = 0; column < TRAFFIC_COLUMNS; column++)
		if (row->counts[column].requests > 0)
			return false;
	return true;
}

// Tables that were never used are not written, and so take no memory.
void traffic_reset(struct traffic *traffic, uint64_t now_ms) {
	if (!is_empty(&traffic->total))
		memset(traffic, 0, sizeof(*traffic));
	traffic->now_ms = traffic->window_began_ms = traffic->last_window_began_ms = now_ms;
}

static void start_window(struct traffic_row *row) {
	for (struct traffic_count *count = row->counts; count < row->counts + TRAFFIC_COLUMNS;
	     count++)
		*count = (struct traffic_count){count->requests, count->requests, count->at_window};
}

void traffic_advance(struct traffic *traffic, uint64_t now_ms) {
	traffic->now_ms = now_ms;
	if (now_ms - traffic->window_began_ms < TRAFFIC_WINDOW_MS)
		return;
	traffic->last_window_began_ms = traffic->window_began_ms;
	traffic->window_began_ms = now_ms;
	if (is_empty(&traffic->total))
		return;
	start_window(&traffic->total);
	for (size_t kind = 0; kind < SAMPLE_KINDS; kind++)
		sketch_decay(&traffic->prefixes[kind], 0.5, FORGOTTEN_BELOW_SAMPLES);
	for (size_t group = 0; group < TRAFFIC_GROUPS; group++) {
		struct traffic_table *table = &traffic->tables[group];
		sketch_decay(&table->sketch, 0.5, FORGOTTEN_BELOW_SAMPLES);
		for (size_t slot = 0; slot < SKETCH_SLOTS; slot++)
			if (table->sketch.slots[slot].hash != 0)
				start_window(&table->rows[slot]);
	}
}

// Counts the key under each of its prefixes, and returns the longest that deserves a row.
static struct span choose_prefix(struct sketch *prefixes, struct span key) {
	struct span prefix = {key.data, 0};
	double parent_samples = 0;
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		struct span longer = {key.data, prefix_extend(key, prefix.length)};
		if (longer.length == 0)
			break;
		double samples = prefixes->slots[sketch_add(prefixes, longer, 1).slot].weight;
		if (samples < OWN_ROW_SHARE * parent_samples)
			break;
		prefix = longer;
		parent_samples = samples;
	}
	return prefix;
}

static struct traffic_name name_of(enum traffic_group group, const struct peer *peer,
				   struct span prefix) {
	struct traffic_name name = {0};
	if (group != TRAFFIC_BY_PREFIX) {
		name.address = peer->address;
		name.is_unix = peer->transport == PEER_UNIX;
	}
	if (group != TRAFFIC_BY_CLIENT) {
		name.prefix_bytes = (uint8_t)prefix.length;
		memcpy(name.prefix, prefix.data, prefix.length);
	}
	return name;
}

void traffic_add(struct traffic *traffic, const struct key_sample *sample) {
	enum traffic_column column = column_of(sample->outcome);
	struct span prefix = choose_prefix(&traffic->prefixes[sample_kind_of(sample->outcome)],
					   sample_key(sample));
	traffic->total.counts[column].requests += sample->weight;
	for (enum traffic_group group = 0; group < TRAFFIC_GROUPS; group++) {
		struct traffic_table *table = &traffic->tables[group];
		struct traffic_name name = name_of(group, &sample->peer, prefix);
		struct sketch_position position = sketch_add(
			&table->sketch, (struct span){(const char *)&name, sizeof(name)}, 1);
		if (position.is_new)
			table->rows[position.slot] = (struct traffic_row){.name = name};
		table->rows[position.slot].counts[column].requests += sample->weight;
	}
}

static double recent_requests(const struct traffic_count *count) {
	return (double)(count->requests - count->at_last_window);
}

// A row's greatest share of any one column. Rows with recent requests come before all others.
static double score_of(const struct traffic *traffic, const struct traffic_row *row) {
	double score = 0;
	for (size_t column = 0; column < TRAFFIC_COLUMNS; column++) {
		const struct traffic_count *part = &row->counts[column];
		const struct traffic_count *whole = &traffic->total.counts[column];
		if (recent_requests(part) > 0)
			score = MAX(score, 1 + recent_requests(part) / recent_requests(whole));
		else if (part->requests > 0)
			score = MAX(score, (double)part->requests / (double)whole->requests);
	}
	return score;
}

static void print_counts(const struct traffic *traffic, const struct traffic_row *row,
			 const struct stat_writer *writer) {
	double span_ms = (double)MAX(traffic->now_ms - traffic->last_window_began_ms, 1);
	for (size_t column = 0; column < TRAFFIC_COLUMNS; column++)
		stat_format(writer, columns[column].rate_name, "%.1f",
			    1000 * recent_requests(&row->counts[column]) / span_ms);
	for (size_t column = 0; column < TRAFFIC_COLUMNS; column++)
		stat_number(writer, columns[column].count_name, row->counts[column].requests);
}

static void print_name(const struct traffic_name *name, enum traffic_group group,
		       const struct stat_writer *writer) {
	struct peer peer = {name->address, .transport = name->is_unix ? PEER_UNIX : PEER_TCP};
	struct span prefix = {name->prefix, name->prefix_bytes};
	if (group != TRAFFIC_BY_PREFIX)
		stat_text(writer, "client", peer_format_host(&peer).text);
	if (group != TRAFFIC_BY_CLIENT)
		stat_bytes(writer, "prefix", prefix.length > 0 ? prefix : SPAN("(none)"));
}

void traffic_print(const struct traffic *traffic, enum traffic_group group,
		   const struct stat_writer *writer) {
	const struct traffic_table *table = &traffic->tables[group];
	struct ranked_slot ranking[SKETCH_SLOTS];
	for (size_t slot = 0; slot < SKETCH_SLOTS; slot++) {
		bool is_used = table->sketch.slots[slot].hash != 0;
		ranking[slot] = (struct ranked_slot){
			slot, is_used ? score_of(traffic, &table->rows[slot]) : 0};
	}
	sketch_sort(ranking);
	struct stat_scope scope;
	print_counts(traffic, &traffic->total, stat_scope_open(&scope, writer, "total:"));
	for (size_t i = 0; i < TRAFFIC_ROWS_SHOWN && ranking[i].score > 0; i++) {
		const struct traffic_row *row = &table->rows[ranking[i].slot];
		const struct stat_writer *scoped = stat_scope_open(&scope, writer, "%zu:", i + 1);
		print_name(&row->name, group, scoped);
		print_counts(traffic, row, scoped);
	}
}
