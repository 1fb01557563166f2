// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How long each size class keeps an unread item in its main queue, next to the others. A byte
// earns more hits in a small item than in a large one, and none in a class that nobody reads.

#pragma once

#include "store/heap.h"

// The retention of an average class.
#define RETENTION_UNIT 256

struct cache;

struct worth {
	gauge_t retention[CLASS_LIMIT]; // writer: the holder of `lock`
	_Atomic uint64_t ghost_hits[CLASS_LIMIT]; // writer: any worker
	_Atomic uint64_t judged_bytes; // since the last review; writer: any worker
	pthread_mutex_t lock; // only ever tried; its holder writes what follows
	uint64_t hits_seen[CLASS_LIMIT];
	double recent_hits[CLASS_LIMIT];
};

void worth_init(struct cache *cache);

// Eviction reports its work here, and the classes are reviewed as the cache turns over. The caller
// holds no stripe and no slab's lock.
void worth_note_judged(struct cache *cache, uint64_t bytes);
