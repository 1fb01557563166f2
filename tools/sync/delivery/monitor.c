// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/monitor.h"

#include "common/base/assertions.h"

#include <inttypes.h>
#include <stdlib.h>

#define PREFIX "memlane_sync_"
#define BATCH_CHECKS 64
#define WINDOW_CHECKS 1000
#define STAGES 2

// name, Prometheus type, help, the value for `queue`
#define SERVER_METRICS(ROW)                                                                     \
	ROW(server_up, "gauge", "Whether the last delivery worked", !queue->is_down)            \
	ROW(backlog_changes, "gauge", "Changes that wait",                                      \
	    queue->added - queue->completed + queue->deferred_count)                            \
	ROW(deferred_changes, "gauge", "Of those, deletes that were answered with an error",    \
	    queue->deferred_count)                                                              \
	ROW(backlog_bytes, "gauge", "The size of all that wait",                                \
	    byte_queue_length(&queue->changes) + byte_queue_length(&queue->deferred))           \
	ROW(backlog_age_seconds, "gauge", "How long the first has waited", oldest_age_s(queue)) \
	ROW(delivered_total, "counter", "Changes delivered, or superseded by a flush",          \
	    queue->completed - queue->deferred_count)                                           \
	ROW(unstored_total, "counter", "Updates that became deletes at this server",            \
	    queue->unstored)                                                                    \
	ROW(owes_flush, "gauge", "Whether a flush waits", queue->owes_flush)                    \
	ROW(second_deletes, "gauge", "Deletes that wait to be sent again",                      \
	    queue->second_added - queue->second_released)                                       \
	ROW(prefix_flushes_total, "counter", "Prefixes flushed", queue->prefixes_flushed)       \
	ROW(flushes_total, "counter", "Flushes delivered", queue->flushes)

enum verdict {
	VERDICT_FRESH,
	VERDICT_STALE,
	VERDICT_UNREACHABLE,
	VERDICTS,
};

// Checks each sample `delay_s` after its change was read.
struct stage {
	uint64_t delay_s;
	uint64_t verdicts[VERDICTS];
	bool was_stale[WINDOW_CHECKS]; // a ring of the latest checks that got an answer
	uint64_t next_sample;
	struct memlane_batch *batch;
	bool in_flight;
	struct check {
		struct sample sample;
		bool was_delivered;
	} checks[BATCH_CHECKS];
};

struct monitor {
	struct queues *queues;
	struct stage stages[STAGES];
};

// Without versions to compare, a value is stale only if the change had not been delivered. One
// that is found after a delivered delete is a later fill, whose age the log does not tell.
static enum verdict judge(const struct check *check, const struct memlane_result *result) {
	const struct sample *sample = &check->sample;
	if (result->status != MEMLANE_OK)
		return result->status == MEMLANE_MISS ? VERDICT_FRESH : VERDICT_UNREACHABLE;
	if (sample->kind == CHANGE_DELETE || result->version == 0)
		return check->was_delivered ? VERDICT_FRESH : VERDICT_STALE;
	bool is_older = sample->kind == CHANGE_SET ? result->version < sample->version
						   : result->version <= sample->version;
	return is_older ? VERDICT_STALE : VERDICT_FRESH;
}

static uint64_t answered_checks(const struct stage *stage) {
	return stage->verdicts[VERDICT_FRESH] + stage->verdicts[VERDICT_STALE];
}

static void on_batch_done(void *context, struct memlane_batch *batch) {
	struct stage *stage = context;
	for (size_t i = 0; i < memlane_batch_count(batch); i++) {
		enum verdict verdict = judge(&stage->checks[i], memlane_batch_result(batch, i));
		if (verdict != VERDICT_UNREACHABLE)
			stage->was_stale[answered_checks(stage) % WINDOW_CHECKS] =
				verdict == VERDICT_STALE;
		stage->verdicts[verdict]++;
	}
	stage->in_flight = false;
}

static void add_due_checks(struct stage *stage, const struct queues *queues) {
	ASSERT(queues_are_locked());
	uint64_t now_ms = clock_steady_ms(), end = queues->sample_count;
	// Skip the samples that the ring has overwritten.
	stage->next_sample = MAX(stage->next_sample, end - MIN(end, SAMPLE_LIMIT));
	for (; stage->next_sample < end; stage->next_sample++) {
		const struct sample *sample = &queues->samples[stage->next_sample % SAMPLE_LIMIT];
		const struct server_queue *queue = sample->queue;
		size_t index = memlane_batch_count(stage->batch);
		if (index == BATCH_CHECKS || sample->read_ms + stage->delay_s * 1000 > now_ms)
			return;
		stage->checks[index] = (struct check){
			*sample, queue_delivered(queue) >= sample->added && !queue->owes_flush};
		memlane_batch_add(
			stage->batch,
			MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = sample->key,
					.key_length = sample->key_bytes,
					.options = MEMLANE_WITH_DETAILS | MEMLANE_OVER_TCP,
					.server = queue->server));
	}
}

void monitor_run(struct monitor *monitor) {
	for (struct stage *stage = monitor->stages; stage < monitor->stages + STAGES; stage++) {
		if (stage->in_flight)
			continue;
		memlane_batch_clear(stage->batch);
		queues_lock(monitor->queues);
		add_due_checks(stage, monitor->queues);
		queues_unlock(monitor->queues);
		stage->in_flight = memlane_batch_count(stage->batch) > 0 &&
				   memlane_batch_start(stage->batch) == MEMLANE_OK;
	}
}

struct monitor *monitor_open(struct queues *queues, struct memlane_client *client) {
	struct monitor *monitor = malloc(sizeof(*monitor));
	if (monitor == NULL)
		return NULL;
	*monitor = (struct monitor){queues, {{.delay_s = 1}, {.delay_s = 10}}};
	for (struct stage *stage = monitor->stages; stage < monitor->stages + STAGES; stage++) {
		stage->batch = memlane_batch_new(
			client, MEMLANE_BATCH_OPTIONS(.done = on_batch_done, .context = stage));
		if (stage->batch == NULL) {
			monitor_close(monitor);
			return NULL;
		}
	}
	return monitor;
}

void monitor_close(struct monitor *monitor) {
	for (size_t i = 0; monitor != NULL && i < STAGES && monitor->stages[i].batch != NULL; i++)
		memlane_batch_free(monitor->stages[i].batch);
	free(monitor);
}

static double oldest_age_s(const struct server_queue *queue) {
	struct span changes =
		byte_queue_span(queue->deferred_count > 0 ? &queue->deferred : &queue->changes);
	struct change first;
	return change_unpack(&changes, &first) ? (double)(clock_steady_ms() - first.read_ms) / 1000
					       : 0;
}

static double stale_ratio(const struct stage *stage) {
	size_t count = MIN(answered_checks(stage), WINDOW_CHECKS), stale = 0;
	for (size_t i = 0; i < count; i++)
		stale += stage->was_stale[i];
	return count > 0 ? (double)stale / (double)count : 0;
}

static void add_heading(struct buffer *page, const char *name, const char *type, const char *help) {
	buffer_append_format(page, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
			     name, type);
}

static void add_verdicts(struct buffer *page, const struct stage *stages) {
	static const char *const names[VERDICTS] = {"fresh", "stale", "unreachable"};
	add_heading(page, "checks_total", "counter", "Sampled changes looked for in a cache");
	for (size_t i = 0; i < STAGES; i++)
		for (size_t verdict = 0; verdict < VERDICTS; verdict++)
			buffer_append_format(page,
					     PREFIX "checks_total{after=\"%" PRIu64
						    "s\",verdict=\"%s\"} %" PRIu64 "\n",
					     stages[i].delay_s, names[verdict],
					     stages[i].verdicts[verdict]);
	add_heading(page, "stale_ratio", "gauge",
		    "Share stale among the last 1000 answered checks");
	for (size_t i = 0; i < STAGES; i++)
		buffer_append_format(page, PREFIX "stale_ratio{after=\"%" PRIu64 "s\"} %g\n",
				     stages[i].delay_s, stale_ratio(&stages[i]));
}

bool monitor_print_metrics(void *context, struct buffer *page) {
	struct monitor *monitor = context;
	struct queues *queues = monitor->queues;
#define COUNTER(name, type, help)             \
	add_heading(page, #name, type, help); \
	buffer_append_format(page, PREFIX #name " %" PRIu64 "\n", (uint64_t)queues->counters->name);
	SYNC_COUNTERS(COUNTER)
	queues_lock(queues);
	const struct server_queue *end = queues->each + queues->count;
#define SERVER_METRIC(metric, type, help, value)                                     \
	add_heading(page, #metric, type, help);                                      \
	for (const struct server_queue *queue = queues->each; queue < end; queue++)  \
		buffer_append_format(page, PREFIX #metric "{server=\"%s\"} %.15g\n", \
				     queue->server->name, (double)(value));
	SERVER_METRICS(SERVER_METRIC)
	queues_unlock(queues);
	add_verdicts(page, monitor->stages);
	return true;
}
