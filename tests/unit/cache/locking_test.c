// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Each breach of the rules in store/lock.h ends the process, and a flush excludes writes.

#include "cache/state.h"
#include "store/reclaim.h"
#include "unit/cache/fixture.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define FLUSHES 2000
// Copying this much keeps an append under way for most of the time.
#define APPENDED_TO_BYTES 50000

static void take_a_stripe_after_a_slab(struct rig *rig) {
	lock_take(&rig->cache->heap.slabs[0].lock);
	lock_take(heap_stripe(&rig->cache->heap, 0));
}

static void take_two_stripes(struct rig *rig) {
	lock_take(heap_stripe(&rig->cache->heap, 0));
	lock_take(heap_stripe(&rig->cache->heap, 1));
}

static void take_a_chunk_under_the_wrong_lock(struct rig *rig) {
	lock_take(&rig->cache->heap.slabs[0].lock);
	slab_alloc(&rig->cache->heap.slabs[1], FROM_FREE_PAGES);
}

static void await_readers_while_online(struct rig *rig) {
	cache_worker_begin(rig->worker);
	heap_reclaim(&rig->cache->heap, rig->worker->reader.counters);
}

static void await_readers_with_a_stripe(struct rig *rig) {
	lock_take(heap_stripe(&rig->cache->heap, 0));
	heap_reclaim(&rig->cache->heap, rig->worker->reader.counters);
}

static void write_while_offline(struct rig *rig) {
	cache_delete(rig->worker, &(struct delete_request){.key = SPAN("k")});
}

static void each_breach_of_the_rules_aborts(void **state) {
	void (*const breaches[])(struct rig *) = {
		take_a_stripe_after_a_slab,        take_two_stripes,
		take_a_chunk_under_the_wrong_lock, await_readers_while_online,
		await_readers_with_a_stripe,       write_while_offline,
	};
	struct rig *rig = *state;
	rig_open(rig);
	for (size_t i = 0; i < ARRAY_LENGTH(breaches); i++) {
		pid_t child = fork_child();
		if (child == 0) {
			prctl(PR_SET_DUMPABLE, 0);
			breaches[i](rig);
			_exit(0);
		}
		int status;
		waitpid(child, &status, 0);
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	}
}

struct appender {
	struct cache *cache;
	atomic_bool finished;
};

// Appending nothing copies the value under a new serial, and leaves it a valid pattern.
static void *append_until_finished(void *argument) {
	struct appender *appender = argument;
	struct cache_worker *worker = cache_worker_join(appender->cache);
	while (!appender->finished) {
		cache_worker_begin(worker);
		cache_write(worker,
			    &(struct write_request){SPAN("k"), SPAN(""), .mode = WRITE_APPEND});
		cache_worker_end(worker);
	}
	cache_worker_leave(worker);
	return NULL;
}

// Invariant 2.
static void an_append_does_not_carry_a_value_past_a_flush(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	struct appender appender = {.cache = rig->cache};
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, append_until_finished, &appender), 0);
	unsigned survivors = 0;
	for (int i = 0; i < FLUSHES; i++) {
		put_pattern(rig->worker, SPAN("k"), (struct pattern){1, APPENDED_TO_BYTES, 0});
		cache_flush(rig->worker, 1);
		usleep(50);
		survivors += get_pattern(rig->worker, SPAN("k")) != 0;
	}
	appender.finished = true;
	pthread_join(thread, NULL);
	assert_int_equal(survivors, 0);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(each_breach_of_the_rules_aborts),
		RIG_TEST(an_append_does_not_carry_a_value_past_a_flush),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
