// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The constants of the eviction policy that stats/mini_cache.c must share, or its estimates would
// be of another policy.

#pragma once

// ---- The queues: eviction.c ----

// The small queues' target is at least this part of a pool's items.
#define LEAST_SMALL_DIVISOR 10
// The main queues keep at least this part, however far the target has grown. Otherwise an item
// would be evicted as soon as it was promoted.
#define LEAST_MAIN_DIVISOR 32

// ---- The small queues' target: ghosts.c ----

// A ghost's hit moves the target by this many times the item's size. The main queues are favoured,
// since an item of theirs is likelier to be read several times more.
#define SMALL_STEP 2
#define MAIN_STEP 4
// The most by which rarity multiplies a hit, so that a few hits cannot swing the whole pool.
#define RARITY_LIMIT 16
// The factor for a hit when the other kind has had none for a turnover. Without it, a workload that
// reads few of its keys would take many turnovers to settle.
#define UNOPPOSED_FACTOR 8

// ---- The weights of the size classes: class_weight.c ----

// No weight is more than this many times above or below the average. Otherwise a class that has had
// no hits lately would lose its items too soon ever to have one again.
#define WEIGHT_RANGE 8
// A class's hits for each item count only up to this share of the mean. Hits beyond it come from a
// few hot keys, which stay at any weight and say nothing of the items that are near eviction.
#define READ_RATE_CAP 0.5
