// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Choosing the rows of an audit from a census.

#include "stats/census.h"

#include "common/base/macros.h"

#include <stdlib.h>

// A longer prefix gets its own row with this many keys and this share of its parent's. Below that
// its last word is more likely a user's name than a kind of key.
#define OWN_ROW_KEYS 16
#define OWN_ROW_SHARE 0.02

static bool deserves_row(const struct census *census, size_t depth,
			 const struct census_entry *entry) {
	if (depth == 0)
		return true;
	struct span parent = {entry->text, entry->parent_length};
	if (prefix_role(census_prefix(entry)) != prefix_role(parent))
		return true;
	double keys = (double)figures_keys(&entry->figures);
	return keys >= OWN_ROW_KEYS &&
	       keys >= OWN_ROW_SHARE * sketch_weight(&census->levels[depth - 1].sketch, parent);
}

static double share_of(uint64_t part, uint64_t whole) {
	return (double)part / (double)MAX(whole, 1);
}

// Evicted sessions and the like come first however few they are. The rest go by their share of the
// memory or of the evictions.
static double importance_of(const struct census *census, const struct census_entry *entry) {
	bool alarming = entry->figures.evicted > 0 && prefix_role(census_prefix(entry)) != NULL;
	return alarming + MAX(share_of(entry->figures.bytes, census->total.bytes),
			      share_of(entry->figures.evicted, census->total.evicted));
}

struct ranking {
	size_t count;
	struct candidate {
		const struct census_entry *entry;
		double importance;
	} candidates[PREFIX_DEPTH * SKETCH_SLOTS];
};

static int by_importance(const void *left, const void *right) {
	const struct candidate *first = left, *second = right;
	return (first->importance < second->importance) - (first->importance > second->importance);
}

static void rank_prefixes(const struct census *census, struct ranking *ranking) {
	ranking->count = 0;
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		for (size_t slot = 0; slot < SKETCH_SLOTS; slot++) {
			const struct census_entry *entry = &census->levels[depth].entries[slot];
			if (entry->length > 0 && deserves_row(census, depth, entry))
				ranking->candidates[ranking->count++] =
					(struct candidate){entry, importance_of(census, entry)};
		}
	}
	qsort(ranking->candidates, ranking->count, sizeof(struct candidate), by_importance);
	ranking->count = MIN(ranking->count, SUMMARY_ROWS);
}

// The figures of the row that would count these keys if they had no row of their own.
static struct census_figures *enclosing_figures(struct census_summary *summary,
						struct span prefix) {
	struct census_entry *longest = NULL;
	for (struct census_entry *row = summary->rows; row < summary->rows + summary->row_count;
	     row++)
		if (prefix_contains(census_prefix(row), prefix) &&
		    (longest == NULL || row->length > longest->length))
			longest = row;
	return longest != NULL ? &longest->figures : &summary->other;
}

// A parent that lost its place for a time can have less than its children.
static void figures_remove(struct census_figures *sum, const struct census_figures *part) {
	sum->items -= MIN(sum->items, part->items);
	sum->bytes -= MIN(sum->bytes, part->bytes);
	sum->without_ttl -= MIN(sum->without_ttl, part->without_ttl);
	sum->evicted -= MIN(sum->evicted, part->evicted);
}

static void drop_empty_rows(struct census_summary *summary) {
	size_t kept = 0;
	for (size_t i = 0; i < summary->row_count; i++)
		if (figures_keys(&summary->rows[i].figures) > 0)
			summary->rows[kept++] = summary->rows[i];
	summary->row_count = kept;
}

void census_summarize(const struct census *census, struct census_summary *summary) {
	struct ranking ranking;
	rank_prefixes(census, &ranking);
	summary->other = census->total;
	summary->row_count = ranking.count;
	for (size_t i = 0; i < ranking.count; i++)
		summary->rows[i] = *ranking.candidates[i].entry;
	for (size_t i = 0; i < ranking.count; i++) {
		const struct census_entry *entry = ranking.candidates[i].entry;
		figures_remove(enclosing_figures(summary, census_prefix(entry)), &entry->figures);
	}
	drop_empty_rows(summary);
}
