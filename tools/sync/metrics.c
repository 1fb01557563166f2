// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/metrics.h"

#include "common/base/clock.h"

#include <inttypes.h>

#define PREFIX "memlane_sync_"

static double oldest_age_s(const struct destination *destination) {
	struct span backlog = destination_backlog(destination);
	struct change first;
	return change_unpack(&backlog, &first) ? (double)(clock_steady_ms() - first.read_ms) / 1000
					       : 0;
}

// name, type, help, value for `it`
#define SERVER_METRICS(ROW)                                                                        \
	ROW(server_up, "gauge", "Whether the last delivery worked", !it->is_down)                  \
	ROW(backlog_changes, "gauge", "Changes that wait", it->queued - it->settled)               \
	ROW(backlog_bytes, "gauge", "Their size", destination_backlog(it).length)                  \
	ROW(backlog_age_seconds, "gauge", "How long the first has waited", oldest_age_s(it))       \
	ROW(delivered_total, "counter", "Changes delivered, or superseded by a flush",             \
	    it->settled)                                                                           \
	ROW(unstored_total, "counter", "Updates that became deletes at this server", it->refusals) \
	ROW(flushes_total, "counter", "Flushes delivered", it->flushes)

static void add_heading(struct buffer *page, const char *name, const char *type, const char *help) {
	buffer_append_format(page, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
			     name, type);
}

static void add_counters(struct buffer *page, const struct sync_counters *counters) {
#define ROW(name, type, help)                 \
	add_heading(page, #name, type, help); \
	buffer_append_format(page, PREFIX #name " %" PRIu64 "\n", atomic_load(&counters->name));
	SYNC_COUNTERS(ROW)
#undef ROW
}

static void add_servers(struct buffer *page, const struct dispatcher *dispatcher) {
	const struct destination *end = dispatcher->destinations + dispatcher->count;
#define ROW(metric, type, help, value)                                                \
	add_heading(page, #metric, type, help);                                       \
	for (const struct destination *it = dispatcher->destinations; it < end; it++) \
		buffer_append_format(page, PREFIX #metric "{server=\"%s\"} %.15g\n",  \
				     it->server->name, (double)(value));
	SERVER_METRICS(ROW)
#undef ROW
}

static void add_verdicts(struct buffer *page, const struct verify_stage *stages) {
	static const char *const names[VERDICTS] = {"fresh", "stale", "unreachable"};
	add_heading(page, "checks_total", "counter", "Sampled changes looked for in a cache");
	for (size_t i = 0; i < VERIFY_STAGES; i++)
		for (size_t verdict = 0; verdict < VERDICTS; verdict++)
			buffer_append_format(page,
					     PREFIX "checks_total{after=\"%" PRIu64
						    "s\",verdict=\"%s\"} %" PRIu64 "\n",
					     stages[i].delay_s, names[verdict],
					     stages[i].verdicts[verdict]);
	add_heading(page, "stale_ratio", "gauge",
		    "Share stale among the last 1000 answered checks");
	for (size_t i = 0; i < VERIFY_STAGES; i++)
		buffer_append_format(page, PREFIX "stale_ratio{after=\"%" PRIu64 "s\"} %g\n",
				     stages[i].delay_s, verify_stale_share(&stages[i]));
}

bool metrics_print(void *context, struct buffer *page) {
	struct verifier *verifier = context;
	struct dispatcher *dispatcher = verifier->dispatcher;
	add_counters(page, &dispatcher->counters);
	pthread_mutex_lock(&dispatcher->lock);
	add_servers(page, dispatcher);
	pthread_mutex_unlock(&dispatcher->lock);
	add_verdicts(page, verifier->stages);
	return true;
}
