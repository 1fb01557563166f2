// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/moved_keys.h"

#include "sync/core/position.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SLOT_COUNT (4UL << 20)
// A slot has a key's hash, and in these bits its partition plus 1, or all ones once it has moved.
#define PARTITION_BITS ((uint64_t)2 * POSITION_ENTRY_LIMIT - 1)

bool moved_keys_add(struct moved_keys *keys, struct span key, uint32_t partition) {
	if (keys->slots == NULL)
		keys->slots = calloc(SLOT_COUNT, sizeof(*keys->slots));
	if (keys->slots == NULL)
		return true;
	uint64_t hash = XXH3_64bits(key.data, key.length);
	uint64_t entry = (hash & ~PARTITION_BITS) | (partition + 1);
	size_t index = hash % SLOT_COUNT;
	while (keys->slots[index] != 0 && (keys->slots[index] ^ entry) > PARTITION_BITS)
		index = (index + 1) % SLOT_COUNT;
	uint64_t *slot = &keys->slots[index];
	if (*slot == 0 && keys->count < SLOT_COUNT / 4 * 3) {
		keys->count++;
		*slot = entry;
	} else if (*slot != 0 && *slot != entry) {
		*slot |= PARTITION_BITS;
	}
	return *slot != entry;
}

void moved_keys_free(struct moved_keys *keys) {
	free(keys->slots);
	*keys = (struct moved_keys){0};
}
