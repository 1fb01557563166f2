// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Kills the writer at each crash point in turn, adopts the store, and checks invariant 4.

#include "store/crash_point.h"
#include "unit/cache/fixture.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEYS 40000
// The first keys are in a pool that evicts nothing, where a miss is a lost write.
#define KEPT_KEYS 1500
#define STEP_LIMIT 2000000
#define STEPS_PER_PHASE 20000
#define STEPS_AFTER_KILL 500

// What the writer had been told when it died.
struct journal {
	uint32_t generations[KEYS]; // 0 for a key that is absent
	uint32_t pending_key; // the write under way may or may not have happened
	uint32_t pending_generation;
	uint32_t last_generation;
	uint64_t highest_cas;
	bool flush_pending;
};

// The hook has no context to be given, so the child's one target is here.
static struct {
	enum crash_point point;
	unsigned passes_left;
} target = {CRASH_POINT_COUNT, 0};

void crash_point_reached(enum crash_point point) {
	if (point == target.point && target.passes_left-- == 0)
		kill(getpid(), SIGKILL);
}

static void add_kept_pool(struct rig *rig) {
	rig_add_pool(rig, "keep:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
}

static struct span numbered_key(struct key *key, uint32_t number) {
	return key_of(key, number < KEPT_KEYS ? "keep:" : "any:", number);
}

// 0 if the key has no live value.
static uint64_t cas_of(struct rig *rig, struct span key) {
	const struct store *store = cache_store(rig->cache);
	const struct item *item = lookup_of(cache_worker_reader(rig->worker), key).item;
	return item ? item_cas(store, item) : 0;
}

static void flush_all(struct rig *rig, struct journal *journal) {
	journal->flush_pending = true;
	cache_flush(rig->worker, 1);
	memset(journal->generations, 0, sizeof(journal->generations));
	journal->flush_pending = false;
}

// Phases of small, mixed and large values grow the index and move pages both ways.
static size_t length_for(uint32_t number, unsigned step, uint64_t *random_state) {
	unsigned phase = step / STEPS_PER_PHASE % 3;
	if (number < KEPT_KEYS || phase == 0)
		return random_below(random_state, 60);
	return phase == 1 ? random_length(random_state)
			  : random_below(random_state, step % 2 ? 9000 : 200);
}

static void take_step(struct rig *rig, struct journal *journal, unsigned step,
		      uint64_t *random_state) {
	struct key storage;
	uint32_t number = (uint32_t)random_below(random_state, step % 4 == 0 ? KEPT_KEYS : KEYS);
	struct span key = numbered_key(&storage, number);
	bool deletes = random_below(random_state, 5) == 0;
	journal->pending_key = number;
	journal->pending_generation = deletes ? 0 : ++journal->last_generation;
	if (deletes) {
		assert_int_not_equal(delete_key(rig->worker, key, step % 8 == 0 ? 600 : 0),
				     CACHE_NO_MEMORY);
	} else {
		struct pattern pattern = {journal->pending_generation,
					  length_for(number, step, random_state), 0};
		assert_int_equal(put_pattern(rig->worker, key, pattern), CACHE_OK);
		journal->highest_cas = MAX(journal->highest_cas, cas_of(rig, key));
	}
	journal->generations[number] = journal->pending_generation;
	if (step % (4 * STEPS_PER_PHASE) == 3 * STEPS_PER_PHASE + 500 ||
	    (target.point == CRASH_POINT_flush_half_done && step % 500 == 499))
		flush_all(rig, journal);
}

// Each time a change has ended, the next begins. The pool for "keep:" changes its number in some.
static void go_on_changing(struct rig *rig, unsigned *change_count) {
	static const uint64_t sizes_mib[] = {9, 4, 16, 5};
	if (rig_tick(rig) || cache_memory_report(rig->cache).resizing)
		return;
	rig->settings.plan = (struct pool_plan){0};
	if (++*change_count % 3 == 0)
		rig_add_pool(rig, "any:00000003", (struct pool_settings){.share_percent = 10});
	add_kept_pool(rig);
	// Items that come and go leave an index with buckets to merge, and on the last pages.
	struct key key;
	for (uint32_t number = 0; number < 2 * KEYS && *change_count % 2 == 1; number++)
		put_pattern(rig->worker, key_of(&key, "brief:", number), (struct pattern){1, 0, 0});
	rig_resize(rig, sizes_mib[*change_count % ARRAY_LENGTH(sizes_mib)]);
}

static void write_until_killed(struct rig *rig, struct journal *journal, uint64_t random_state) {
	unsigned change_count = 0;
	for (unsigned step = 0; step < STEP_LIMIT; step++) {
		if (step == 0 ||
		    (target.point == CRASH_POINT_recovery_half_done && step % 500 == 0)) {
			rig_close(rig);
			rig_open(rig);
		}
		take_step(rig, journal, step, &random_state);
		if (target.point >= CRASH_POINT_file_extended && step % 4 == 0 && step > KEPT_KEYS)
			go_on_changing(rig, &change_count);
	}
	_exit(1);
}

static void check_keys(struct rig *rig, struct journal *journal) {
	for (uint32_t number = 0; number < KEYS; number++) {
		struct key storage;
		uint32_t found = get_pattern(rig->worker, numbered_key(&storage, number));
		bool was_pending =
			number == journal->pending_key && found == journal->pending_generation;
		bool may_be_gone = found == 0 && (number >= KEPT_KEYS || journal->flush_pending);
		if (!was_pending && !may_be_gone)
			assert_int_equal(found, journal->generations[number]);
		journal->generations[number] = found;
	}
	journal->flush_pending = false;
}

static void check_adopted(struct rig *rig, struct journal *journal) {
	check_keys(rig, journal);
	assert_int_equal(put_pattern(rig->worker, SPAN("fresh"), (struct pattern){1, 1, 0}),
			 CACHE_OK);
	assert_true(cas_of(rig, SPAN("fresh")) > journal->highest_cas);
	uint64_t random_state = 1;
	for (unsigned step = 0; step < STEPS_AFTER_KILL; step++)
		take_step(rig, journal, STEPS_PER_PHASE + step, &random_state);
	rig_settle(rig);
	check_keys(rig, journal);
	assert_int_equal(cache_store(rig->cache)->geometry.size_bytes, rig->settings.size_bytes);
	rig_assert_sound_and_flush(rig);
}

static void crash_at(struct rig *rig, enum crash_point point, unsigned passes) {
	struct journal *journal = share_memory(sizeof(*journal));
	unlink(rig->path);
	rig->settings.rebuild_first_limit_bytes = 0;
	pid_t writer = fork_child();
	if (writer == 0) {
		target.point = point;
		target.passes_left = passes;
		write_until_killed(rig, journal, passes);
	}
	int status;
	waitpid(writer, &status, 0);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		fail_msg("the writer did not reach the crash point %u times", passes + 1);
	// Every other store takes its first writes before it has been rebuilt.
	rig->settings.rebuild_first_limit_bytes = passes % 2;
	rig_open(rig);
	check_adopted(rig, journal);
	rig_close(rig);
	munmap(journal, sizeof(*journal));
}

static void survives_a_kill_at(struct rig *rig, enum crash_point point) {
	const unsigned passes[] = {0, 3, point < CRASH_POINT_file_extended ? 41 : 1};
	rig->settings.size_bytes = 4 * MEBIBYTE;
	rig->settings.value_limit_bytes = MEBIBYTE;
	add_kept_pool(rig);
	for (size_t i = 0; i < ARRAY_LENGTH(passes); i++)
		crash_at(rig, point, passes[i]);
}

#define CRASH_TEST_FUNCTION(name)                               \
	static void name(void **state) {                        \
		survives_a_kill_at(*state, CRASH_POINT_##name); \
	}
CRASH_POINTS(CRASH_TEST_FUNCTION)
CHANGE_CRASH_POINTS(CRASH_TEST_FUNCTION)

int main(void) {
#define CRASH_TEST_ROW(name) RIG_TEST(name),
	const struct CMUnitTest tests[] = {CRASH_POINTS(CRASH_TEST_ROW)
						   CHANGE_CRASH_POINTS(CRASH_TEST_ROW)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
