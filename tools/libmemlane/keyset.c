// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/keyset.h"

#include <stdlib.h>

#define FIRST_BUCKETS 64

static struct keyset_entry **bucket_of(struct keyset *set, uint64_t hash) {
	return set->buckets != NULL ? &set->buckets[hash & set->mask] : &set->only_bucket;
}

static void link_entry(struct keyset_entry **bucket, struct keyset_entry *entry) {
	entry->next = *bucket;
	*bucket = entry;
}

// Without memory the chains just get longer.
static void grow(struct keyset *set) {
	size_t count = set->buckets != NULL ? 2 * (set->mask + 1) : FIRST_BUCKETS;
	struct keyset_entry **buckets = calloc(count, sizeof(void *));
	if (buckets == NULL)
		return;
	for (size_t i = 0; i <= set->mask; i++) {
		for (struct keyset_entry *next = *bucket_of(set, i); next != NULL;) {
			struct keyset_entry *entry = next;
			next = entry->next;
			link_entry(&buckets[entry->hash & (count - 1)], entry);
		}
	}
	free(set->buckets);
	set->buckets = buckets;
	set->mask = count - 1;
}

struct keyset_entry *keyset_find(struct keyset *set, const struct keyset_entry *like) {
	struct keyset_entry *entry = *bucket_of(set, like->hash);
	while (entry != NULL && (entry->hash != like->hash || !span_equal(entry->key, like->key)))
		entry = entry->next;
	return entry;
}

void keyset_add(struct keyset *set, struct keyset_entry *entry) {
	link_entry(bucket_of(set, entry->hash), entry);
	if (set->count++ > set->mask)
		grow(set);
}

void keyset_remove(struct keyset *set, struct keyset_entry *entry) {
	struct keyset_entry **link = bucket_of(set, entry->hash);
	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	set->count--;
}

void keyset_free(struct keyset *set) {
	free(set->buckets);
	*set = (struct keyset){0};
}
