// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Writers overwrite, delete, evict, move pages, grow the index and resize the store, while an lcore
// in another process answers every kind of read. Invariants 1 and 2 are checked on all its replies.

#include "common/base/futex.h"
#include "common/base/parallel.h"
#include "common/proto/reply_parser.h"
#include "common/store/file.h"
#include "common/store/grace.h"
#include "unit/cache/fixture.h"
#include "unit/cache/lcore.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <urcu/urcu-qsbr.h>

#define WRITERS 2
#define KEYS 60000
#define HOT_KEYS 64
// In a pool that evicts nothing, and never deleted: a miss on one is false.
#define PINNED_KEYS 2000
#define WRITES_EACH 150000
#define READS_WANTED 100000
#define KEYS_PER_REQUEST 4
// The lcore is stopped wherever it is, as if it had lost its CPU, for half of this time.
#define PAUSE_PERIOD_US 4000

struct progress {
	// Writer: the key's one writer, once the write is acknowledged. No lower generation may
	// show.
	_Atomic uint32_t floors[KEYS + PINNED_KEYS];
	_Atomic uint64_t hits, torn, stale, false_misses; // writer: the reader
	_Atomic uint64_t evictions, pages_moved, resizes;
	atomic_bool store_ready, reader_ready, finished;
};

struct torture {
	struct rig *rig;
	struct progress *progress;
	bool skips_grace;
	struct store store; // the reader's
	pthread_rwlock_t pause_lock; // writers share it, except while one has the cache to itself
};

static struct span numbered_key(struct key *key, uint32_t number) {
	return key_of(key, number < KEYS ? "any:" : "pin:", number);
}

static uint32_t pick_key(uint64_t *random_state) {
	uint64_t kind = random_below(random_state, 8);
	if (kind == 0)
		return KEYS + (uint32_t)random_below(random_state, PINNED_KEYS);
	return (uint32_t)random_below(random_state, kind < 3 ? HOT_KEYS : KEYS);
}

static void *run_grace_thread(void *argument) {
	struct torture *torture = argument;
	struct store_header *header = torture->store.header;
	while (!torture->progress->finished) {
		if (!torture->skips_grace) {
			grace_serve(&torture->store, 10);
			continue;
		}
		futex_wait(&header->epoch_requested, header->epoch_done, 10);
		header->epoch_done = header->epoch_requested;
		futex_wake(&header->epoch_done);
	}
	return NULL;
}

// The keys of one datagram, and the lowest generation that each may show.
struct query {
	uint32_t numbers[KEYS_PER_REQUEST], floors[KEYS_PER_REQUEST];
	size_t count;
};

static const struct {
	const char *start, *between_keys, *end;
} request_forms[] = {
	{"get ", " ", "\r\n"},
	{"gets ", "\r\ngets ", "\r\n"},
	{"mg ", " v f k\r\nmg ", " v f k\r\n"},
	{"lease-get ", "\r\nlease-get ", "\r\n"},
};

static void add_query(struct progress *progress, struct lcore *lcore, struct query *query,
		      uint64_t *random_state) {
	char storage[DATAGRAM_BODY_BYTES];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	size_t form = random_below(random_state, ARRAY_LENGTH(request_forms));
	query->count = 1 + random_below(random_state, KEYS_PER_REQUEST);
	for (size_t i = 0; i < query->count; i++) {
		struct key key;
		query->numbers[i] = pick_key(random_state);
		query->floors[i] = progress->floors[query->numbers[i]];
		buffer_append(&text, span_of(i == 0 ? request_forms[form].start
						    : request_forms[form].between_keys));
		buffer_append(&text, numbered_key(&key, query->numbers[i]));
	}
	buffer_append(&text, span_of(request_forms[form].end));
	lcore_add(lcore, lcore_client(lcore, random_below(random_state, 8) == 0),
		  buffer_span(&text));
}

// Takes the next hit. False at the reply's end, or where it cannot be read.
static bool take_hit(struct span *reply, struct parsed_reply *hit) {
	while (reply->length > 0 && reply_parse(reply, hit) == REPLY_COMPLETE)
		if (hit->type == REPLY_VALUE || hit->type == REPLY_META_VALUE)
			return true;
	return false;
}

static void check_reply(struct progress *progress, const struct query *query, struct span reply) {
	struct parsed_reply hit;
	bool has_hit = take_hit(&reply, &hit);
	for (size_t i = 0; i < query->count; i++) {
		struct key storage;
		struct span key = numbered_key(&storage, query->numbers[i]);
		if (!has_hit || !span_equal(hit.key, key)) {
			progress->false_misses += query->numbers[i] >= KEYS && query->floors[i] > 0;
			continue;
		}
		progress->hits++;
		if (!value_is_pattern(hit.data, key, (uint32_t)hit.flags))
			progress->torn++;
		else if (hit.flags < query->floors[i])
			progress->stale++;
		has_hit = take_hit(&reply, &hit);
	}
	progress->torn += has_hit || reply.length > 0;
}

static void serve_burst(struct progress *progress, struct lcore *lcore, uint64_t *random_state) {
	struct query queries[SERVED_FRAMES];
	size_t count = 1 + random_below(random_state, SERVED_FRAMES);
	for (size_t i = 0; i < count; i++)
		add_query(progress, lcore, &queries[i], random_state);
	lcore_serve(lcore);
	urcu_qsbr_quiescent_state();
	// A lease-get that missed has gone to the control plane, and has no reply here.
	for (size_t i = 0; i < count; i++)
		if (lcore->replies[i].length > 0)
			check_reply(progress, &queries[i], buffer_span(&lcore->replies[i]));
}

static void pause_lcore(UNUSED int number) {
	nanosleep(&(struct timespec){.tv_nsec = PAUSE_PERIOD_US / 2 * 1000L}, NULL);
}

static void run_reader(struct torture *torture) {
	struct progress *progress = torture->progress;
	struct error error;
	pthread_t grace_thread;
	uint64_t random_state = 7;
	while (!progress->store_ready)
		usleep(1000);
	assert_int_equal(store_attach(&torture->store, torture->rig->path, &error), 0);
	struct store store = torture->store;
	assert_true(store_claim_lanes(&store, 1));
	struct lcore *lcore = lcore_create(&store, &store.lanes[0], UDP_REPLY_CEILING_BYTES);
	assert_int_equal(pthread_create(&grace_thread, NULL, run_grace_thread, torture), 0);
	urcu_qsbr_register_thread();
	// Linux gives the signal to the main thread, which this is.
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = pause_lcore}, NULL);
	struct timeval period = {.tv_usec = PAUSE_PERIOD_US};
	setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
	progress->reader_ready = true;
	while (!progress->finished) {
		store_follow_layout(&store);
		serve_burst(progress, lcore, &random_state);
	}
	_exit(0);
}

static void write_once(struct progress *progress, struct cache_worker *worker, uint32_t number,
		       size_t length, bool deletes) {
	struct key storage;
	struct span key = numbered_key(&storage, number);
	uint32_t generation = progress->floors[number] + 1;
	if (deletes && number < KEYS)
		delete_key(worker, key, generation % 4 == 0);
	else if (put_pattern(worker, key,
			     (struct pattern){generation, number < KEYS ? length : 20, 0}) !=
		 CACHE_OK)
		abort();
	progress->floors[number] = generation;
}

// Goes between 8 and 20 MB all the time. Without grace periods that could end the reader.
static void tick(struct torture *torture, struct cache_worker *worker) {
	struct cache *cache = torture->rig->cache;
	struct error error;
	cache_tick(worker);
	if (cache_needs_pause(cache)) {
		pthread_rwlock_wrlock(&torture->pause_lock);
		cache_use_pause(worker);
		pthread_rwlock_unlock(&torture->pause_lock);
	}
	if (!torture->skips_grace && !cache_memory_report(cache).resizing &&
	    cache_resize(worker, (++torture->progress->resizes % 2 ? 20 : 8) * MEBIBYTE, &error) <
		    0)
		abort();
}

static void run_writer(void *context, uint64_t writer, UNUSED uint64_t end) {
	struct torture *torture = context;
	struct progress *progress = torture->progress;
	struct cache_worker *worker = cache_worker_join(torture->rig->cache);
	uint64_t random_state = writer;
	for (uint64_t i = 0;
	     (i < WRITES_EACH || progress->hits < READS_WANTED) && progress->torn == 0; i++) {
		uint32_t number = pick_key(&random_state) / WRITERS * WRITERS + (uint32_t)writer;
		// Small values grow the index, and then larger ones take their pages.
		size_t length = i < WRITES_EACH / 3 ? i % 40 : random_length(&random_state);
		pthread_rwlock_rdlock(&torture->pause_lock);
		write_once(progress, worker, number, length, random_below(&random_state, 8) == 0);
		pthread_rwlock_unlock(&torture->pause_lock);
		if (writer == 0 && i % 64 == 0)
			tick(torture, worker);
	}
	progress->evictions += cache_worker_reader(worker)->counters->named[COUNTER_evictions];
	progress->pages_moved += cache_worker_reader(worker)->counters->named[COUNTER_slabs_moved];
	cache_worker_leave(worker);
}

static struct progress *run_torture(struct rig *rig, bool skips_grace) {
	struct torture torture = {rig, share_memory(sizeof(struct progress)),
				  .skips_grace = skips_grace,
				  .pause_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
	rig->settings.value_limit_bytes = MEBIBYTE;
	rig->settings.size_bytes = 8 * MEBIBYTE;
	rig_add_pool(rig, "pin:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	pid_t reader = fork_child();
	if (reader == 0)
		run_reader(&torture);
	rig_open(rig);
	torture.progress->store_ready = true;
	while (!torture.progress->reader_ready)
		usleep(1000);
	cache_worker_leave(rig->worker);
	parallel_for(WRITERS, WRITERS, 1, run_writer, &torture);
	rig->worker = cache_worker_join(rig->cache);
	torture.progress->finished = true;
	int status;
	waitpid(reader, &status, 0);
	assert_int_equal(status, 0);
	return torture.progress;
}

static void readers_see_nothing_torn_stale_or_missing(void **state) {
	struct rig *rig = *state;
	struct progress *progress = run_torture(rig, false);
	assert_int_equal(progress->torn, 0);
	assert_int_equal(progress->stale, 0);
	assert_int_equal(progress->false_misses, 0);
	assert_true(progress->evictions > 10000);
	assert_true(progress->pages_moved > 50);
	assert_true(progress->resizes > 4);
	assert_true(index_bucket_count(cache_store(rig->cache)) > INDEX_FIRST_BUCKETS);
	rig_assert_sound_and_flush(rig);
	munmap(progress, sizeof(*progress));
}

// The same run, but the reader's process reports each epoch done without waiting for its reader.
static void values_tear_without_the_grace_period(void **state) {
	struct progress *progress = run_torture(*state, true);
	assert_true(progress->torn > 0);
	munmap(progress, sizeof(*progress));
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(readers_see_nothing_torn_stale_or_missing),
		RIG_TEST(values_tear_without_the_grace_period),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
