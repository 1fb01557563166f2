// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/balance.h"

// A ghost hit moves this many times the item's size. The main queues are favoured, since their
// items are likelier to be read more than once again.
#define SMALL_STEP 2
#define MAIN_STEP 4
// It moves more if its side's ghosts are rare, up to this factor.
#define RARITY_LIMIT 16
// How much more it moves once the other side has been quiet for a whole turnover.
#define UNOPPOSED_FACTOR 8
// Hits on less than this part of a period's evictions may be no more than equal fingerprints.
#define STRAY_DIVISOR 64
// About how many evictions make up the usual size of a victim.
#define USUAL_SIZE_SAMPLES 16

void balance_note_eviction(struct balance *balance, uint64_t pool_bytes, enum side side,
			   uint64_t item_bytes) {
	gauge_t *usual = &balance->sides[side].usual_item_bytes;
	gauge_set(usual,
		  (gauge_get(usual) * (USUAL_SIZE_SAMPLES - 1) + item_bytes) / USUAL_SIZE_SAMPLES);
	for (enum side each = 0; each < SIDE_COUNT; each++)
		gauge_add(&balance->sides[each].quiet_bytes, (int64_t)item_bytes);
	gauge_t *own = &balance->sides[side].recent_bytes;
	gauge_t *other = &balance->sides[!side].recent_bytes;
	gauge_add(own, (int64_t)item_bytes);
	if (gauge_get(own) + gauge_get(other) > pool_bytes) {
		gauge_set(own, gauge_get(own) / 2);
		gauge_set(other, gauge_get(other) / 2);
	}
}

// The side with more hits for each byte of its ghosts would gain more from memory, so a hit weighs
// more the fewer of the ghosts are its side's. It also weighs more while the other side has none,
// or a workload that reads few of its keys would take many turnovers to settle.
static double hit_weight(const struct balance *balance, uint64_t pool_bytes, enum side side) {
	uint64_t own_bytes = gauge_get(&balance->sides[side].recent_bytes) + 1;
	uint64_t all_bytes = own_bytes + gauge_get(&balance->sides[!side].recent_bytes);
	double rarity = MIN((double)all_bytes / (double)own_bytes, RARITY_LIMIT);
	bool unopposed = gauge_get(&balance->sides[!side].quiet_bytes) > pool_bytes;
	return rarity * (unopposed ? UNOPPOSED_FACTOR : 1) *
	       (side == SIDE_MAIN ? MAIN_STEP : SMALL_STEP);
}

// Hits on the small side show that yielding to popular items was a mistake, so it is undone, and
// not tried again until the main side has hits.
static void note_busy_side(struct balance *balance, enum side side) {
	gauge_set(&balance->sides[side].quiet_bytes, 0);
	if (side == SIDE_MAIN) {
		balance->yielding_failed = false;
	} else {
		if (gauge_get(&balance->yielded_bytes) > 0)
			balance->yielding_failed = true;
		gauge_add(&balance->small_extra_bytes, (int64_t)gauge_get(&balance->yielded_bytes));
	}
	gauge_set(&balance->yielded_bytes, 0);
}

void balance_note_hits(struct balance *balance, uint64_t pool_bytes, enum side side, uint64_t count,
		       uint64_t item_bytes) {
	gauge_t *period_bytes = &balance->sides[side].period_hit_bytes;
	gauge_add(period_bytes, (int64_t)(count * item_bytes));
	if (gauge_get(period_bytes) > pool_bytes / BALANCE_PERIOD_DIVISOR / STRAY_DIVISOR)
		note_busy_side(balance, side);
	uint64_t step_bytes =
		(uint64_t)(hit_weight(balance, pool_bytes, side) * (double)(count * item_bytes));
	uint64_t bytes = gauge_get(&balance->small_extra_bytes);
	bytes = side == SIDE_MAIN ? bytes - MIN(bytes, step_bytes) : bytes + step_bytes;
	gauge_set(&balance->small_extra_bytes, MIN(bytes, pool_bytes));
}

// A period without hits on the small side looks like a scan. One that found the small queues grown
// would evict the working set, so they yield memory to each popular item.
void balance_note_popular(struct balance *balance, uint64_t pool_bytes, uint64_t item_bytes) {
	if (balance->yielding_failed || gauge_get(&balance->sides[SIDE_SMALL].quiet_bytes) <=
						pool_bytes / BALANCE_PERIOD_DIVISOR)
		return;
	uint64_t bytes = gauge_get(&balance->small_extra_bytes);
	uint64_t step_bytes = MIN(bytes, MAIN_STEP * item_bytes);
	gauge_set(&balance->small_extra_bytes, bytes - step_bytes);
	gauge_add(&balance->yielded_bytes, (int64_t)step_bytes);
}

void balance_start_period(struct balance *balance) {
	for (enum side side = 0; side < SIDE_COUNT; side++)
		gauge_set(&balance->sides[side].period_hit_bytes, 0);
}
