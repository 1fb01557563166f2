// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sampling starts with every key. It is halved when the table of keys is too small, when a log
// overflows, or when the accesses would take more than a small part of a CPU to simulate.

#include "stats/sizing.h"

#include "stats/miss_counts.h"
#include "stats/miss_curve.h"
#include "stats/store_model.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

// A token bucket limits the sampled accesses of all lanes together. Each takes about a microsecond
// to simulate, so this is about a hundredth of a CPU.
#define ACCESSES_PER_MS 10
#define ACCESS_BURST 150000
// Sampling is doubled again if the table has stayed nearly empty, and the lanes quiet, this long.
#define CALM_MS 60000
#define CALM_KEY_LIMIT (SAMPLED_KEY_LIMIT / 8)
#define CALM_LOG_LIMIT (ACCESS_LOG_SLOTS / 8)

// Writer of the fields after `lock`: its holder, who is thereby the logs' only consumer. The
// cache's lock on its list of workers is taken under it.
struct sizing {
	struct cache *cache;
	pthread_mutex_t lock;
	uint64_t size_bytes; // of the store, as last seen
	uint16_t flush_marks[2]; // the latest, and the one before
	uint64_t collected_ms; // on the store's clock
	uint64_t calm_since_ms;
	int64_t allowed_accesses;
	uint32_t longest_log; // in this collection
	struct miss_counts counts;
	struct miss_curve curve;
	struct access_merge merge;
	struct sampled_keys keys;
};

static const char *const reason_names[MISS_REASON_COUNT] = {
	[MISS_UNKNOWN] = "unknown", [MISS_EXPIRED] = "expired", [MISS_DELETED] = "deleted",
	[MISS_FLUSHED] = "flushed", [MISS_EVICTED] = "evicted", [MISS_NEVER_SET] = "never_set",
};
static const char *const status_names[] = {
	[CURVE_OK] = "ok",
	[CURVE_TOO_FEW_SAMPLES] = "too_few_samples",
	[CURVE_WARMING_UP] = "warming_up",
};

struct sizing *sizing_create(void) {
	struct sizing *sizing = calloc(1, sizeof(*sizing));
	if (sizing == NULL)
		return NULL;
	pthread_mutex_init(&sizing->lock, NULL);
	sampled_keys_init(&sizing->keys);
	sizing->allowed_accesses = ACCESS_BURST;
	return sizing;
}

void sizing_destroy(struct sizing *sizing) {
	free(sizing);
}

// How far a lane's counter has risen since the last call.
static uint64_t take_rise(const _Atomic uint64_t *counter, uint64_t *collected) {
	uint64_t earlier = *collected;
	*collected = atomic_load_explicit(counter, memory_order_relaxed);
	// Only damage makes it fall, or rise by this much.
	return *collected - earlier <= UINT32_MAX ? *collected - earlier : 0;
}

static void count_lane(void *context, struct lane *lane, bool is_data_plane UNUSED) {
	struct sizing *sizing = context;
	struct access_log *log = &lane->accesses;
	sizing->curve.gets +=
		(double)take_rise(&lane->counters.named[COUNTER_get_hits], &log->collected_hits);
	for (enum miss_reason reason = 0; reason < MISS_REASON_COUNT; reason++) {
		uint64_t misses = take_rise(&log->misses[reason], &log->collected_misses[reason]);
		miss_counts_add(&sizing->counts, reason, misses,
				ldexp(1, -(int)sizing->keys.shift));
		sizing->curve.gets += (double)misses;
		sizing->curve.misses += (double)misses;
	}
}

static void collect_lane(void *context, struct lane *lane, bool is_data_plane UNUSED) {
	struct sizing *sizing = context;
	struct access_log *log = &lane->accesses;
	uint32_t length = access_merge_add(&sizing->merge, log);
	// A new lane logs every key until it is told the mask, so its overflow means nothing.
	if (atomic_load_explicit(&log->sample_mask, memory_order_relaxed) ==
	    sampled_keys_mask(&sizing->keys))
		sizing->longest_log = MAX(sizing->longest_log, length);
}

// A store that changed nothing would still take the line from the reader's cache.
static void publish_mask(void *keys, struct lane *lane, bool is_data_plane UNUSED) {
	_Atomic uint64_t *mask = &lane->accesses.sample_mask;
	if (atomic_load_explicit(mask, memory_order_relaxed) != sampled_keys_mask(keys))
		atomic_store_explicit(mask, sampled_keys_mask(keys), memory_order_relaxed);
}

// An access that raced with a flush may carry the earlier mark and yet come after the later.
static void follow_flush(struct sizing *sizing, uint16_t mark, uint32_t now_s) {
	uint16_t *marks = sizing->flush_marks;
	if (mark == marks[0] || mark == marks[1])
		return;
	marks[1] = marks[0];
	marks[0] = mark;
	sampled_keys_flush(&sizing->keys, now_s);
}

static void follow_read(struct sizing *sizing, const struct key_access *access,
			const struct sampled_value *value, uint32_t now_s) {
	double weight = ldexp(1, (int)sizing->keys.shift);
	struct sampled_read read = sampled_keys_read(&sizing->keys, access->hash, value, now_s);
	miss_curve_add_sample(&sizing->curve, &read, value == NULL, weight);
	// A ghost tells of a write from before a restart, or from before its key was sampled.
	bool may_lack_writes = sizing->keys.shift > 0 || cache_was_adopted(sizing->cache);
	if (read.reason == MISS_NEVER_SET && access->has_ghost && may_lack_writes)
		read.reason = MISS_EVICTED;
	if (access->kind == ACCESS_KIND_MISS)
		miss_counts_add_sample(&sizing->counts, read.reason);
}

static void follow_access(struct sizing *sizing, const struct key_access *access, uint32_t now_s) {
	struct sampled_keys *keys = &sizing->keys;
	struct sampled_value value = store_model_value(sizing->cache, access);
	follow_flush(sizing, access->flush_mark, now_s);
	switch (access->kind) {
	case ACCESS_KIND_HIT:
		// The reader's clock is that of its batch, and may be a moment behind this one.
		follow_read(sizing, access, &value, MIN(now_s, access->deadline_s - 1));
		break;
	case ACCESS_KIND_STORE:
		sampled_keys_store(keys, access->hash, &value, now_s);
		break;
	case ACCESS_KIND_TOUCH:
		sampled_keys_touch(keys, access->hash, access->deadline_s, now_s);
		break;
	case ACCESS_KIND_DELETE:
		sampled_keys_delete(keys, access->hash, now_s);
		break;
	default:
		follow_read(sizing, access, NULL, now_s);
	}
}

static void follow_store(struct sizing *sizing) {
	const struct store *store = cache_store(sizing->cache);
	if (store->geometry.size_bytes != sizing->size_bytes)
		sizing->curve = (struct miss_curve){0};
	sizing->size_bytes = store->geometry.size_bytes;
	store_model_set_capacities(sizing->cache, &sizing->keys);
}

static void adjust_sampling(struct sizing *sizing, uint64_t now_ms, uint64_t elapsed_ms) {
	sizing->allowed_accesses =
		MIN(sizing->allowed_accesses + (int64_t)elapsed_ms * ACCESSES_PER_MS, ACCESS_BURST);
	if (sizing->allowed_accesses < 0 || sizing->longest_log == ACCESS_LOG_SLOTS) {
		sampled_keys_halve(&sizing->keys);
		sizing->allowed_accesses = MAX(sizing->allowed_accesses, ACCESS_BURST / 16);
	}
	if (sizing->longest_log > CALM_LOG_LIMIT || sizing->keys.count > CALM_KEY_LIMIT ||
	    sizing->allowed_accesses < ACCESS_BURST) {
		sizing->calm_since_ms = now_ms;
	} else if (now_ms - sizing->calm_since_ms >= CALM_MS) {
		sampled_keys_double(&sizing->keys);
		sizing->calm_since_ms = now_ms;
	}
}

static void collect(struct sizing *sizing) {
	follow_store(sizing);
	uint64_t now_ms = store_now_ms(cache_store(sizing->cache));
	uint64_t elapsed_ms = now_ms - MIN(sizing->collected_ms, now_ms);
	sizing->collected_ms = now_ms;
	miss_curve_fade(&sizing->curve, elapsed_ms);
	sizing->longest_log = 0;
	// The counts come first. A miss that was counted without its sample would be shared out,
	// and then counted again. The fence pairs with that in access_note_miss().
	cache_visit_lanes(sizing->cache, count_lane, sizing);
	atomic_thread_fence(memory_order_acquire);
	access_merge_start(&sizing->merge);
	cache_visit_lanes(sizing->cache, collect_lane, sizing);
	for (struct key_access access; access_merge_next(&sizing->merge, &access);) {
		if (access.hash & sampled_keys_mask(&sizing->keys))
			continue;
		uint64_t age_ms = (sizing->merge.until_us - access.time_us) / 1000;
		follow_access(sizing, &access, (uint32_t)((now_ms - age_ms) / 1000));
		sizing->allowed_accesses--;
	}
	miss_counts_share_out(&sizing->counts, elapsed_ms);
	adjust_sampling(sizing, now_ms, elapsed_ms);
	cache_visit_lanes(sizing->cache, publish_mask, &sizing->keys);
}

static void skip_lane(void *sizing, struct lane *lane, bool is_data_plane) {
	count_lane(sizing, lane, is_data_plane);
	access_log_discard(&lane->accesses);
}

// The lanes of an adopted store hold what lcores did under an earlier control plane.
void sizing_start(struct sizing *sizing, struct cache *cache) {
	sizing->cache = cache;
	cache_visit_lanes(cache, skip_lane, sizing);
	sizing->counts = (struct miss_counts){0};
	sizing_tick(sizing);
}

void sizing_tick(struct sizing *sizing) {
	pthread_mutex_lock(&sizing->lock);
	collect(sizing);
	sampled_keys_sweep(&sizing->keys, (uint32_t)(sizing->collected_ms / 1000));
	pthread_mutex_unlock(&sizing->lock);
}

void sizing_try_collect(struct sizing *sizing) {
	if (pthread_mutex_trylock(&sizing->lock) != 0)
		return;
	collect(sizing);
	pthread_mutex_unlock(&sizing->lock);
}

void sizing_reset(struct sizing *sizing) {
	pthread_mutex_lock(&sizing->lock);
	collect(sizing);
	sizing->counts = (struct miss_counts){0};
	sizing->curve = (struct miss_curve){0};
	pthread_mutex_unlock(&sizing->lock);
}

struct size_row {
	const char *name;
	uint64_t bytes;
	double miss_ratio;
	bool is_known;
};

// A copy, so that no lock is held while it is printed.
struct sizing_report {
	struct miss_counts counts;
	struct miss_curve curve;
	enum curve_status status;
	uint32_t key_count;
	unsigned shift;
	struct size_row sizes[SCALE_COUNT + 1];
};

static struct size_row estimate(const struct sizing *sizing, const char *name,
				enum store_scale scale) {
	return (struct size_row){name, store_model_size_bytes(sizing->cache, scale),
				 miss_curve_estimate(&sizing->curve, scale),
				 miss_curve_status(&sizing->curve, &sizing->keys) == CURVE_OK};
}

static struct sizing_report report_of(struct sizing *sizing) {
	pthread_mutex_lock(&sizing->lock);
	collect(sizing);
	struct sizing_report report = {
		.counts = sizing->counts,
		.curve = sizing->curve,
		.status = miss_curve_status(&sizing->curve, &sizing->keys),
		.key_count = sizing->keys.count,
		.shift = sizing->keys.shift,
		.sizes = {estimate(sizing, "half", SCALE_HALF),
			  {"same", sizing->size_bytes, miss_curve_measured(&sizing->curve), true},
			  estimate(sizing, "twice", SCALE_TWICE),
			  estimate(sizing, "four_times", SCALE_FOUR_TIMES)},
	};
	pthread_mutex_unlock(&sizing->lock);
	return report;
}

void sizing_print_misses(struct sizing *sizing, const struct stat_writer *writer) {
	struct sizing_report report = report_of(sizing);
	struct stat_scope scope;
	const struct stat_writer *scoped = stat_scope_open(&scope, writer, "miss_");
	for (enum miss_reason reason = MISS_REASON_COUNT; reason-- > 0;)
		stat_number(scoped, reason_names[reason], report.counts.totals[reason]);
}

void sizing_print(struct sizing *sizing, const struct stat_writer *writer) {
	struct sizing_report report = report_of(sizing);
	stat_text(writer, "status", status_names[report.status]);
	stat_format(writer, "gets", "%.0f", report.curve.gets);
	stat_format(writer, "sampled_gets", "%.0f", report.curve.sampled_gets);
	stat_number(writer, "sampled_keys", report.key_count);
	stat_number(writer, "sample_one_in", 1ULL << report.shift);
	for (const struct size_row *size = report.sizes; size <= report.sizes + SCALE_COUNT;
	     size++) {
		struct stat_scope scope;
		const struct stat_writer *row = stat_scope_open(&scope, writer, "%s:", size->name);
		stat_number(row, "bytes", size->bytes);
		if (size->is_known)
			stat_format(row, "miss_ratio", "%.4f", size->miss_ratio);
	}
}

void sizing_print_metrics(struct sizing *sizing, struct buffer *page) {
	static const struct metric misses = COUNTER_METRIC(
					   "misses",
					   "keys that a retrieval did not find, by reason"),
				   ready = GAUGE_METRIC("sizing_ready",
							"1 if miss ratios can be estimated"),
				   ratio = GAUGE_METRIC("estimated_miss_ratio",
							"recent misses with another size of store");
	struct sizing_report report = report_of(sizing);
	struct metric_family family = {page, .metric = &misses};
	for (enum miss_reason reason = 0; reason < MISS_REASON_COUNT; reason++) {
		metric_begin_labelled(&family, "reason", reason_names[reason]);
		buffer_append_format(page, "} %" PRIu64 "\n", report.counts.totals[reason]);
	}
	metric_begin_sample(&(struct metric_family){page, .metric = &ready});
	buffer_append_format(page, " %d\n", report.status == CURVE_OK);
	family = (struct metric_family){page, .metric = &ratio};
	for (const struct size_row *size = report.sizes; size <= report.sizes + SCALE_COUNT;
	     size++) {
		if (!size->is_known)
			continue;
		metric_begin_labelled(&family, "size", size->name);
		buffer_append_format(page, "} %.4f\n", size->miss_ratio);
	}
}
