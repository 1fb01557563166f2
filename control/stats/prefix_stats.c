// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/prefix_stats.h"

#include "common/base/macros.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

// "v2" and "oauth2" are names. With this many digits a word is more likely an id.
#define ID_DIGITS 3
#define SHORTEST_STEM 3
// A longer prefix gets its own row with this many keys and this share of its parent's. Below that
// its last word is more likely a user's name than a kind of key.
#define OWN_ROW_KEYS 16
#define OWN_ROW_SHARE 0.02

static const struct {
	const char *role;
	const char *words;
} roles[] = {
	{"sessions", "sess session sessions phpsessid sid login logins cart carts"},
	{"tokens", "auth oauth token tokens csrf nonce otp"},
	{"locks", "lock locks mutex semaphore"},
	{"counters", "counter counters ratelimit throttle quota"},
	{"jobs", "queue queues"},
};

static bool is_separator(char byte) {
	return byte == ':' || byte == '_' || byte == '.' || byte == '-' || byte == '/' ||
	       byte == '|' || byte == '#' || byte == '=';
}

static bool is_digit(char byte) {
	return byte >= '0' && byte <= '9';
}

static bool is_letter(char byte) {
	return isalpha((unsigned char)byte);
}

// The end of the run of like bytes that starts at `position`.
static size_t skip_while(struct span text, size_t position, bool (*is_like)(char byte)) {
	while (position < text.length && is_like(text.data[position]))
		position++;
	return position;
}

// A key with no separator has a prefix only if it is a word and a number, as "user8812" is.
static size_t stem_length(struct span key) {
	size_t length = skip_while(key, 0, is_letter);
	bool numbered = length < key.length && skip_while(key, length, is_digit) == key.length;
	return numbered && length >= SHORTEST_STEM && length <= PREFIX_TEXT_BYTES ? length : 0;
}

size_t prefix_extend(struct span key, size_t length) {
	size_t start = skip_while(key, length, is_separator);
	size_t end = start;
	size_t digits = 0;
	for (; end < key.length && !is_separator(key.data[end]); end++)
		digits += is_digit(key.data[end]);
	if (end == key.length)
		return length == 0 ? stem_length(key) : 0;
	// A short number may lead a key, as Django's version does in ":1:".
	bool is_id = digits >= ID_DIGITS || (length > 0 && digits == end - start);
	return is_id || end >= PREFIX_TEXT_BYTES ? 0 : end + 1;
}

// Whether `inner` is one of the prefixes that prefix_extend() can lead to from `outer`.
static bool prefix_contains(struct span outer, struct span inner) {
	return outer.length < inner.length && span_starts_with(inner, outer) &&
	       is_separator(outer.data[outer.length - 1]);
}

static const char *role_of_word(struct span word) {
	for (size_t i = 0; i < ARRAY_LENGTH(roles); i++) {
		for (struct span rest = span_of(roles[i].words); rest.length > 0;) {
			struct span known = span_take_word(&rest);
			if (known.length == word.length &&
			    strncasecmp(known.data, word.data, word.length) == 0)
				return roles[i].role;
		}
	}
	return NULL;
}

const char *prefix_role(struct span prefix) {
	const char *role = NULL;
	for (size_t start = 0; start < prefix.length && role == NULL;) {
		size_t end = skip_while(prefix, start, is_letter);
		if (end > start)
			role = role_of_word((struct span){prefix.data + start, end - start});
		start = end + 1;
	}
	return role;
}

static uint64_t key_count(const struct prefix_counts *counts) {
	return counts->items + counts->evicted;
}

static void counts_add(struct prefix_counts *sum, const struct prefix_counts *part) {
	sum->items += part->items;
	sum->bytes += part->bytes;
	sum->without_ttl += part->without_ttl;
	sum->evicted += part->evicted;
}

static void level_add(struct prefix_level *level, struct span prefix, size_t parent_length,
		      const struct prefix_counts *counts) {
	struct sketch_position position =
		sketch_add(&level->sketch, prefix, (double)key_count(counts));
	struct prefix_entry *entry = &level->entries[position.slot];
	if (position.is_new) {
		*entry = (struct prefix_entry){.length = (uint8_t)prefix.length,
					       .parent_length = (uint8_t)parent_length};
		memcpy(entry->text, prefix.data, prefix.length);
	}
	counts_add(&entry->counts, counts);
}

void prefix_stats_add(struct prefix_stats *stats, struct span key,
		      const struct prefix_counts *counts) {
	counts_add(&stats->total, counts);
	size_t parent_length = 0;
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		struct span prefix = {key.data, prefix_extend(key, parent_length)};
		if (prefix.length == 0)
			return;
		level_add(&stats->levels[depth], prefix, parent_length, counts);
		parent_length = prefix.length;
	}
}

void prefix_stats_merge(struct prefix_stats *stats, const struct prefix_stats *other) {
	counts_add(&stats->total, &other->total);
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		for (size_t slot = 0; slot < SKETCH_SLOTS; slot++) {
			const struct prefix_entry *entry = &other->levels[depth].entries[slot];
			if (entry->length > 0)
				level_add(&stats->levels[depth], prefix_text(entry),
					  entry->parent_length, &entry->counts);
		}
	}
}

static bool deserves_row(const struct prefix_stats *stats, size_t depth,
			 const struct prefix_entry *entry) {
	if (depth == 0)
		return true;
	struct span parent = {entry->text, entry->parent_length};
	if (prefix_role(prefix_text(entry)) != prefix_role(parent))
		return true;
	double keys = (double)key_count(&entry->counts);
	return keys >= OWN_ROW_KEYS &&
	       keys >= OWN_ROW_SHARE * sketch_weight(&stats->levels[depth - 1].sketch, parent);
}

static double share_of(uint64_t part, uint64_t whole) {
	return (double)part / (double)MAX(whole, 1);
}

// A prefix that has a role and has lost keys to eviction comes first, however few they are: the
// application cannot compute those again. The rest go by their share of the memory or of the
// evictions.
static double importance_of(const struct prefix_stats *stats, const struct prefix_entry *entry) {
	bool alarming = entry->counts.evicted > 0 && prefix_role(prefix_text(entry)) != NULL;
	return alarming + MAX(share_of(entry->counts.bytes, stats->total.bytes),
			      share_of(entry->counts.evicted, stats->total.evicted));
}

struct ranking {
	size_t count;
	struct candidate {
		const struct prefix_entry *entry;
		double importance;
	} candidates[PREFIX_DEPTH * SKETCH_SLOTS];
};

static int by_importance(const void *left, const void *right) {
	const struct candidate *first = left, *second = right;
	return (first->importance < second->importance) - (first->importance > second->importance);
}

static void rank_prefixes(const struct prefix_stats *stats, struct ranking *ranking) {
	ranking->count = 0;
	for (size_t depth = 0; depth < PREFIX_DEPTH; depth++) {
		for (size_t slot = 0; slot < SKETCH_SLOTS; slot++) {
			const struct prefix_entry *entry = &stats->levels[depth].entries[slot];
			if (entry->length > 0 && deserves_row(stats, depth, entry))
				ranking->candidates[ranking->count++] =
					(struct candidate){entry, importance_of(stats, entry)};
		}
	}
	qsort(ranking->candidates, ranking->count, sizeof(struct candidate), by_importance);
	ranking->count = MIN(ranking->count, PREFIX_SUMMARY_ROWS);
}

// The counts of the row that would count these keys if they had no row of their own.
static struct prefix_counts *enclosing_counts(struct prefix_summary *summary, struct span prefix) {
	struct prefix_entry *longest = NULL;
	for (struct prefix_entry *row = summary->rows; row < summary->rows + summary->row_count;
	     row++)
		if (prefix_contains(prefix_text(row), prefix) &&
		    (longest == NULL || row->length > longest->length))
			longest = row;
	return longest != NULL ? &longest->counts : &summary->other;
}

// Stops at 0, since a prefix that lost its slot for a time can have less than those under it.
static void counts_subtract(struct prefix_counts *sum, const struct prefix_counts *part) {
	sum->items -= MIN(sum->items, part->items);
	sum->bytes -= MIN(sum->bytes, part->bytes);
	sum->without_ttl -= MIN(sum->without_ttl, part->without_ttl);
	sum->evicted -= MIN(sum->evicted, part->evicted);
}

static void drop_empty_rows(struct prefix_summary *summary) {
	size_t kept = 0;
	for (size_t i = 0; i < summary->row_count; i++)
		if (key_count(&summary->rows[i].counts) > 0)
			summary->rows[kept++] = summary->rows[i];
	summary->row_count = kept;
}

void prefix_stats_summarize(const struct prefix_stats *stats, struct prefix_summary *summary) {
	struct ranking ranking;
	rank_prefixes(stats, &ranking);
	summary->other = stats->total;
	summary->row_count = ranking.count;
	for (size_t i = 0; i < ranking.count; i++)
		summary->rows[i] = *ranking.candidates[i].entry;
	for (size_t i = 0; i < ranking.count; i++) {
		const struct prefix_entry *entry = ranking.candidates[i].entry;
		counts_subtract(enclosing_counts(summary, prefix_text(entry)), &entry->counts);
	}
	drop_empty_rows(summary);
}
