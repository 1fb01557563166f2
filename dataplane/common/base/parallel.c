// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/parallel.h"

#include "common/base/macros.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREAD_LIMIT 256

struct job {
	_Atomic uint64_t next;
	uint64_t count;
	uint64_t piece;
	void (*work)(void *context, uint64_t first, uint64_t end);
	void *context;
};

static void *take_pieces(void *argument) {
	struct job *job = argument;
	for (uint64_t first; (first = atomic_fetch_add(&job->next, job->piece)) < job->count;)
		job->work(job->context, first, MIN(first + job->piece, job->count));
	return NULL;
}

void parallel_for(unsigned thread_count, uint64_t count, uint64_t piece,
		  void (*work)(void *context, uint64_t first, uint64_t end), void *context) {
	struct job job = {0, count, piece, work, context};
	uint64_t wanted = MIN(MIN(thread_count, THREAD_LIMIT), howmany(count, piece));
	pthread_t threads[THREAD_LIMIT];
	unsigned started = 0;
	while (started + 1 < wanted &&
	       pthread_create(&threads[started], NULL, take_pieces, &job) == 0)
		started++;
	take_pieces(&job);
	while (started > 0)
		pthread_join(threads[--started], NULL);
}
