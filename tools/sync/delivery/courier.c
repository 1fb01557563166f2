// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/courier.h"

#include "common/base/clock.h"

#include <errno.h>
#include <stdlib.h>

#define BATCH_CHANGES 1024
#define BATCH_BYTES (256 * KIBIBYTE)
#define RETRY_MS 100
// A longer value gets one try: it may itself be why the server did not answer in time.
#define RETRIED_VALUE_LIMIT_BYTES MEBIBYTE
// Half of the least tombstone-ttl, so no tombstone can end between a row's read and its store.
#define SCANNED_ROW_LIFE_MS 5000

enum errand {
	ERRAND_NONE,
	ERRAND_CHANGES,
	ERRAND_FLUSH,
	ERRAND_PROBE,
};

struct courier {
	struct dispatcher *dispatcher;
	struct destination *destination;
	struct memlane_batch *batch;
	enum errand errand;
	struct buffer changes; // a copy of the front of the backlog
	uint64_t generation; // of the backlog, when the copy was made
	uint64_t retry_ms;
	bool demoted[BATCH_CHANGES]; // which of the next batch's sets go as deletes
	bool used_router;
	bool avoids_router; // after a failure, which may have been the router's
	bool has_late_writes; // of a batch that timed out
	struct log_limit warnings;
};

// The two lists of owners are in the same order, so equal lengths pair each server with its router.
static const struct memlane_server *carrier_of(const struct courier *courier,
					       struct memlane_request request) {
	const struct dispatcher *dispatcher = courier->dispatcher;
	const struct memlane_server *server = courier->destination->server;
	if (dispatcher->settings->route == ROUTE_DIRECT || courier->avoids_router)
		return server;
	const struct memlane_server *direct[OWNER_LIMIT], *routed[OWNER_LIMIT];
	size_t count =
		memlane_config_owners(dispatcher->cluster, NULL, &request, direct, OWNER_LIMIT);
	request.options &= ~(uint32_t)MEMLANE_DIRECT;
	if (count !=
	    memlane_config_owners(dispatcher->cluster, NULL, &request, routed, OWNER_LIMIT))
		return server;
	for (size_t i = 0; i < MIN(count, OWNER_LIMIT); i++)
		if (direct[i] == server)
			return routed[i];
	return server;
}

static void add_change(struct courier *courier, const struct change *change, bool demoted) {
	struct change delete = change_as_delete(change);
	struct memlane_request request = change_request(demoted ? &delete : change);
	request.server = carrier_of(courier, request);
	courier->used_router |= request.server != courier->destination->server;
	memlane_batch_add(courier->batch, &request);
}

// A scanned row is safe only while the tombstones that arrived since its read are still there.
static bool is_outdated(const struct destination *destination, const struct change *change,
			uint64_t now_ms) {
	return change->kind == CHANGE_SCANNED && (change->read_ms <= destination->disturbed_ms ||
						  change->read_ms + SCANNED_ROW_LIFE_MS < now_ms);
}

// Needs the lock. A batch ends before an outdated row, which is dropped when it is first.
static void copy_front(struct courier *courier, uint64_t now_ms) {
	struct destination *destination = courier->destination;
	struct span front = destination_backlog(destination), rest = front;
	struct change change;
	while (change_unpack(&rest, &change) && is_outdated(destination, &change, now_ms)) {
		destination_settle(destination, 1, front.length - rest.length);
		destination->lacks_rows = true;
		memset(courier->demoted, 0, sizeof(courier->demoted));
		rest = front = destination_backlog(destination);
	}
	size_t bytes = 0;
	rest = front;
	for (size_t count = 0;
	     count < BATCH_CHANGES && bytes < BATCH_BYTES && change_unpack(&rest, &change) &&
	     !is_outdated(destination, &change, now_ms);
	     count++)
		bytes = front.length - rest.length;
	buffer_truncate(&courier->changes, 0);
	buffer_append(&courier->changes, (struct span){front.data, bytes});
}

static enum errand choose_errand(struct courier *courier, uint64_t now_ms) {
	struct destination *destination = courier->destination;
	if (courier->generation != destination->generation)
		memset(courier->demoted, 0, sizeof(courier->demoted));
	courier->generation = destination->generation;
	// A retry would queue behind them and time out too. They are over once a probe is answered.
	if (courier->has_late_writes)
		return ERRAND_PROBE;
	if (destination->owes_flush)
		return ERRAND_FLUSH;
	copy_front(courier, now_ms);
	if (destination->lacks_rows && !destination->is_down) {
		destination->lacks_rows = false;
		courier->dispatcher->scan_epoch++;
	}
	return courier->changes.length > 0 ? ERRAND_CHANGES
	       : destination->is_down      ? ERRAND_PROBE
					   : ERRAND_NONE;
}

static void start(struct courier *courier) {
	const struct memlane_server *server = courier->destination->server;
	memlane_batch_clear(courier->batch);
	courier->used_router = false;
	if (courier->errand == ERRAND_FLUSH)
		memlane_batch_add(courier->batch,
				  MEMLANE_REQUEST(.verb = MEMLANE_FLUSH, .server = server));
	if (courier->errand == ERRAND_PROBE)
		memlane_batch_add(courier->batch,
				  MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = "memlane-sync:probe",
						  .options = MEMLANE_OVER_TCP, .server = server));
	struct span rest =
		courier->errand == ERRAND_CHANGES ? buffer_span(&courier->changes) : SPAN("");
	struct change change;
	// Results pair with changes by place, so the batch ends at one that could not be added.
	for (size_t i = 0;
	     memlane_batch_count(courier->batch) == i && change_unpack(&rest, &change); i++)
		add_change(courier, &change, courier->demoted[i]);
	if (memlane_batch_count(courier->batch) == 0 ||
	    memlane_batch_start(courier->batch) != MEMLANE_OK)
		courier->errand = ERRAND_NONE;
}

static bool is_delivered(const struct memlane_result *result) {
	return result->status == MEMLANE_OK || result->status == MEMLANE_MISS ||
	       result->status == MEMLANE_REFUSED;
}

// A server may never take a value, for its size or a pool's rule. The old one must still go.
static bool should_demote(struct courier *courier, const struct change *change,
			  const struct memlane_result *result) {
	if (change->kind == CHANGE_DELETE || change->kind == CHANGE_UNMARK ||
	    (result->status != MEMLANE_SERVER_ERROR && result->status != MEMLANE_UNSUPPORTED))
		return false;
	if (log_limit_allows(&courier->warnings))
		log_warning("%s will not store '%s' (%s), so the key is deleted",
			    courier->destination->server->name, result->key, result->message);
	return true;
}

// Settles the changes before the first that was not delivered. The rest go again, in order.
// Returns the first failure that is the server's, or NULL.
static const struct memlane_result *settle_changes(struct courier *courier) {
	struct span all = buffer_span(&courier->changes), rest = all;
	const struct memlane_result *failure = NULL;
	size_t count = 0, bytes = 0, total = memlane_batch_count(courier->batch);
	struct change change;
	for (size_t i = 0; i < total && change_unpack(&rest, &change); i++) {
		const struct memlane_result *result = memlane_batch_result(courier->batch, i);
		if (is_delivered(result) && count == i) {
			count++;
			bytes = all.length - rest.length;
			courier->destination->refusals += courier->demoted[i];
		} else if (is_delivered(result)) {
			continue;
		} else if (!courier->demoted[i] && should_demote(courier, &change, result)) {
			courier->demoted[i] = true;
		} else {
			courier->demoted[i] |= change.value.length > RETRIED_VALUE_LIMIT_BYTES;
			failure = failure != NULL ? failure : result;
		}
	}
	memmove(courier->demoted, courier->demoted + count, BATCH_CHANGES - count);
	memset(courier->demoted + BATCH_CHANGES - count, 0, count);
	destination_settle(courier->destination, count, bytes);
	return failure;
}

static void note_outcome(struct courier *courier, const struct memlane_result *failure) {
	struct destination *destination = courier->destination;
	const char *name = destination->server->name;
	courier->avoids_router = failure != NULL;
	courier->has_late_writes =
		failure != NULL && failure->status == MEMLANE_TIMED_OUT && !courier->used_router;
	if (failure == NULL && destination->is_down) {
		log_info("%s is back, and gets its backlog", name);
		destination->is_down = false;
	}
	if (failure == NULL)
		return;
	if (log_limit_allows(&courier->warnings))
		log_warning("cannot deliver to %s%s: %s %s; trying again", name,
			    courier->used_router ? " through its router" : "",
			    memlane_status_name(failure->status), failure->message);
	if (courier->used_router)
		return;
	destination->is_down = true;
	destination->disturbed_ms = clock_steady_ms();
	courier->retry_ms = destination->disturbed_ms + RETRY_MS;
}

static void finish(void *context, struct memlane_batch *batch) {
	struct courier *courier = context;
	struct destination *destination = courier->destination;
	const struct memlane_result *first = memlane_batch_result(batch, 0);
	const struct memlane_result *failure = is_delivered(first) ? NULL : first;
	pthread_mutex_lock(&courier->dispatcher->lock);
	bool is_current = courier->generation == destination->generation;
	if (is_current && courier->errand == ERRAND_CHANGES)
		failure = settle_changes(courier);
	if (is_current && courier->errand == ERRAND_FLUSH && failure == NULL) {
		destination->owes_flush = false;
		destination->lacks_rows = true;
		destination->disturbed_ms = clock_steady_ms();
		destination->flushes++;
	}
	note_outcome(courier, failure);
	pthread_mutex_unlock(&courier->dispatcher->lock);
	courier->errand = ERRAND_NONE;
}

void couriers_run(struct couriers *couriers) {
	struct dispatcher *dispatcher = couriers->dispatcher;
	uint64_t now_ms = clock_steady_ms();
	for (size_t i = 0; i < dispatcher->count; i++) {
		struct courier *courier = &couriers->each[i];
		if (courier->errand != ERRAND_NONE || now_ms < courier->retry_ms)
			continue;
		pthread_mutex_lock(&dispatcher->lock);
		courier->errand = choose_errand(courier, now_ms);
		pthread_mutex_unlock(&dispatcher->lock);
		if (courier->errand != ERRAND_NONE)
			start(courier);
	}
	pthread_cond_broadcast(&dispatcher->room);
}

int couriers_open(struct couriers *couriers, struct dispatcher *dispatcher,
		  struct memlane_client *client, struct error *error) {
	*couriers = (struct couriers){dispatcher, client,
				      calloc(dispatcher->count, sizeof(struct courier))};
	bool complete = couriers->each != NULL;
	for (size_t i = 0; complete && i < dispatcher->count; i++) {
		struct courier *courier = &couriers->each[i];
		courier->dispatcher = dispatcher;
		courier->destination = &dispatcher->destinations[i];
		courier->changes = buffer_growing(GIBIBYTE);
		courier->batch = memlane_batch_new(
			client, MEMLANE_BATCH_OPTIONS(.done = finish, .context = courier));
		complete = courier->batch != NULL;
	}
	return complete ? 0 : error_set(error, -ENOMEM, "out of memory");
}

void couriers_close(struct couriers *couriers) {
	for (size_t i = 0; couriers->each != NULL && i < couriers->dispatcher->count; i++) {
		if (couriers->each[i].batch != NULL)
			memlane_batch_free(couriers->each[i].batch);
		buffer_free(&couriers->each[i].changes);
	}
	free(couriers->each);
}
