// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/census.h"

static void figures_add(struct census_figures *sum, const struct census_figures *part) {
	sum->items += part->items;
	sum->bytes += part->bytes;
	sum->without_ttl += part->without_ttl;
	sum->evicted += part->evicted;
}

static void level_count(struct census_level *level, struct span prefix, size_t parent_length,
			const struct census_figures *figures) {
	struct sketch_claim claim =
		sketch_add(&level->sketch, prefix, (double)figures_keys(figures));
	struct census_entry *entry = &level->entries[claim.slot];
	if (claim.is_new) {
		*entry = (struct census_entry){.length = (uint8_t)prefix.length,
					       .parent_length = (uint8_t)parent_length};
		memcpy(entry->text, prefix.data, prefix.length);
	}
	figures_add(&entry->figures, figures);
}

void census_count(struct census *census, struct span key, const struct census_figures *figures) {
	figures_add(&census->total, figures);
	size_t parent_length = 0;
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		struct span prefix = {key.data, prefix_extend(key, parent_length)};
		if (prefix.length == 0)
			return;
		level_count(&census->levels[depth], prefix, parent_length, figures);
		parent_length = prefix.length;
	}
}

void census_merge(struct census *census, const struct census *other) {
	figures_add(&census->total, &other->total);
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		for (size_t slot = 0; slot < SKETCH_SLOTS; slot++) {
			const struct census_entry *entry = &other->levels[depth].entries[slot];
			if (entry->length > 0)
				level_count(&census->levels[depth], census_prefix(entry),
					    entry->parent_length, &entry->figures);
		}
	}
}
