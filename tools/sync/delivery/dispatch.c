// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/dispatch.h"

#include "common/base/clock.h"
#include "common/base/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

// A scan stays this short of the server, so that live changes do not queue behind it.
#define SCAN_BACKLOG_BYTES (256 * KIBIBYTE)
#define IDLE_CAPACITY_BYTES MEBIBYTE
#define OVERTAKEN_KEY_LIMIT 100000

static bool same_region(const char *left, const char *right) {
	return left == right || (left != NULL && right != NULL && strcasecmp(left, right) == 0);
}

int dispatcher_open(struct dispatcher *dispatcher, const struct sync_settings *settings,
		    const struct memlane_config *cluster, struct halt *halt, struct error *error) {
	size_t count = memlane_config_server_count(cluster);
	dispatcher->settings = settings;
	dispatcher->cluster = cluster;
	dispatcher->halt = halt;
	pthread_mutex_init(&dispatcher->lock, NULL);
	pthread_cond_init(&dispatcher->room, NULL);
	dispatcher->destinations = calloc(count, sizeof(struct destination));
	dispatcher->by_index = calloc(count, sizeof(struct destination *));
	dispatcher->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!dispatcher->destinations || !dispatcher->by_index || dispatcher->wake_descriptor < 0)
		return error_set(error, -errno, "cannot set up: %s", strerror(errno));
	for (size_t i = 0; i < count; i++) {
		const struct memlane_server *server = memlane_config_server(cluster, i);
		if (!same_region(server->region, memlane_config_region(cluster, NULL)))
			continue;
		struct destination *destination = &dispatcher->destinations[dispatcher->count++];
		destination->server = server;
		destination->backlog = buffer_growing(2 * settings->backlog_limit_bytes + GIBIBYTE);
		dispatcher->by_index[i] = destination;
	}
	return 0;
}

void dispatcher_close(struct dispatcher *dispatcher) {
	for (size_t i = 0; i < dispatcher->count; i++)
		buffer_free(&dispatcher->destinations[i].backlog);
	free(dispatcher->destinations);
	free(dispatcher->by_index);
	if (dispatcher->wake_descriptor > 0)
		close(dispatcher->wake_descriptor);
}

struct memlane_request change_request(const struct change *change) {
	static const enum memlane_verb verbs[CHANGE_KINDS] = {
		[CHANGE_DELETE] = MEMLANE_DELETE,    [CHANGE_SET] = MEMLANE_SET,
		[CHANGE_TOMBSTONE] = MEMLANE_DELETE, [CHANGE_UNMARK] = MEMLANE_UNMARK,
		[CHANGE_SCANNED] = MEMLANE_SET,
	};
	return *MEMLANE_REQUEST(.verb = verbs[change->kind],
				.options = MEMLANE_WHOLE_REGION | MEMLANE_DIRECT,
				.key = change->key.data, .key_length = change->key.length,
				.value = change->value.data, .value_length = change->value.length,
				.flags = change->flags, .version = change->version,
				.ttl_s = change->ttl_s, .holdoff_s = change->holdoff_s);
}

void destination_settle(struct destination *destination, size_t count, size_t bytes) {
	struct buffer *backlog = &destination->backlog;
	destination->settled += count;
	destination->head += bytes;
	struct span rest = destination_backlog(destination);
	if (destination->head <= rest.length)
		return;
	memmove(backlog->data, rest.data, rest.length);
	buffer_truncate(backlog, rest.length);
	destination->head = 0;
	if (rest.length == 0 && backlog->capacity > IDLE_CAPACITY_BYTES)
		buffer_free(backlog);
}

static void checkpoint_set(struct checkpoint *checkpoint, uint64_t queued, uint64_t ordinal,
			   const struct position *position) {
	checkpoint->queued = queued;
	checkpoint->ordinal = ordinal;
	position_copy(&checkpoint->position, position);
}

// One checkpoint waits at a time, so an outage of any length costs the same memory.
void destination_checkpoint(struct destination *destination, const struct dispatcher *dispatcher) {
	struct checkpoint *next = &destination->next;
	for (int round = 0; round < 2 && destination->settled >= next->queued; round++) {
		checkpoint_set(&destination->reached, next->queued, next->ordinal, &next->position);
		checkpoint_set(next, destination->queued, dispatcher->ordinal, &dispatcher->read);
	}
}

static void supersede_backlog(struct destination *destination) {
	destination_settle(destination, destination->queued - destination->settled,
			   destination_backlog(destination).length);
	destination->generation++;
	destination->owes_flush = !destination->server->is_router;
	destination->lacks_rows = true;
}

// A router that places keys by its own hash cannot be flushed, nor tell whose the keys were.
static void order_flush(struct dispatcher *dispatcher, struct destination *destination) {
	supersede_backlog(destination);
	for (size_t i = 0; i < dispatcher->count && destination->server->is_router; i++)
		supersede_backlog(&dispatcher->destinations[i]);
	eventfd_write(dispatcher->wake_descriptor, 1);
}

// Returns 0 if the policy is to flush. `error` holds the cause.
static int admit_loss(struct dispatcher *dispatcher, const char *cure, struct error *error) {
	struct error cause = *error;
	if (dispatcher->settings->on_loss == ON_LOSS_STOP)
		return error_set(error, -ENODATA,
				 "%s; %srun once with --on-loss flush to empty the caches that may "
				 "be stale",
				 cause.text, cure);
	dispatcher->counters.losses_total++;
	log_warning("%s; flushing the servers that may be stale", cause.text);
	return 0;
}

static bool is_full(const struct dispatcher *dispatcher, const struct destination *destination,
		    const struct change *change) {
	uint64_t limit = dispatcher->settings->backlog_limit_bytes;
	return destination_backlog(destination).length >=
	       (change->kind == CHANGE_SCANNED ? MIN(SCAN_BACKLOG_BYTES, limit / 4) : limit);
}

static int make_room(struct dispatcher *dispatcher, struct destination *destination,
		     const struct change *change, struct error *error) {
	while (is_full(dispatcher, destination, change) && !destination->is_down) {
		if (dispatcher->halt->requested)
			return -ECANCELED;
		pthread_cond_wait(&dispatcher->room, &dispatcher->lock);
	}
	if (change->kind == CHANGE_SCANNED || !is_full(dispatcher, destination, change))
		return 0;
	error_describe(error, "%s is down and its backlog is full", destination->server->name);
	if (admit_loss(dispatcher, "bring it back, raise backlog-limit, or ", error) < 0)
		return -ENODATA;
	order_flush(dispatcher, destination);
	return 0;
}

void dispatcher_begin_rows(struct dispatcher *dispatcher) {
	pthread_mutex_lock(&dispatcher->lock);
	dispatcher->scan_has_rows = true;
	pthread_mutex_unlock(&dispatcher->lock);
}

void dispatcher_end_rows(struct dispatcher *dispatcher) {
	pthread_mutex_lock(&dispatcher->lock);
	dispatcher->scan_has_rows = false;
	for (size_t i = 0; i < dispatcher->count; i++) {
		json_decref(dispatcher->destinations[i].overtaken);
		dispatcher->destinations[i].overtaken = NULL;
	}
	pthread_mutex_unlock(&dispatcher->lock);
}

// If the key cannot be noted, all the rows in hand are dropped, and the table is scanned again.
static void overtake(struct destination *destination, struct span key) {
	if (destination->overtaken == NULL)
		destination->overtaken = json_object();
	if (json_object_size(destination->overtaken) >= OVERTAKEN_KEY_LIMIT ||
	    json_object_setn_new_nocheck(destination->overtaken, key.data, key.length,
					 json_true()) < 0)
		destination->disturbed_ms = clock_steady_ms();
}

static int enqueue(struct dispatcher *dispatcher, struct destination *destination,
		   const struct change *change, struct error *error) {
	int status = make_room(dispatcher, destination, change, error);
	if (status < 0)
		return status;
	if (change->kind == CHANGE_SCANNED && destination->is_down) {
		destination->lacks_rows = true;
		return 0;
	}
	if (change->kind == CHANGE_SCANNED &&
	    json_object_getn(destination->overtaken, change->key.data, change->key.length) != NULL)
		return 0;
	if (dispatcher->scan_has_rows && change->kind != CHANGE_SCANNED)
		overtake(destination, change->key);
	change_pack(&destination->backlog, change);
	if (destination->backlog.overflowed)
		return error_set(error, -ENOMEM, "out of memory; lower backlog-limit");
	if (destination->queued++ == destination->settled)
		eventfd_write(dispatcher->wake_descriptor, 1);
	return 0;
}

// A lane is skipped up to the first commit that is not before the server's. Sequence numbers that
// are out of order can thus cause a repeat, but no gap.
static bool has_had(struct destination *destination, const struct mark *mark) {
	const struct mark *had = mark ? position_find(&destination->ahead, mark->lane) : NULL;
	if (had == NULL || mark->sequence < had->sequence)
		return had != NULL;
	return mark->sequence == had->sequence && mark->origin == had->origin;
}

static void take_sample(struct dispatcher *dispatcher, const struct destination *destination,
			const struct change *change) {
	uint64_t rate = dispatcher->settings->verify_rate;
	if (rate == 0 || change->read_ms < dispatcher->next_sample_ms ||
	    change->kind == CHANGE_SCANNED || change->kind == CHANGE_UNMARK)
		return;
	dispatcher->next_sample_ms = change->read_ms + 1000 / rate;
	struct sample *sample =
		&dispatcher->samples[dispatcher->sample_count++ % VERIFY_SAMPLE_LIMIT];
	*sample = (struct sample){
		.key_bytes = change->key.length,
		.kind = change->kind,
		.version = change->version,
		.read_ms = change->read_ms,
		.destination = destination,
		.ticket = destination->queued,
	};
	memcpy(sample->key, change->key.data, change->key.length);
}

static int route(struct dispatcher *dispatcher, struct change *change, const struct mark *mark,
		 struct error *error) {
	if (change->kind == CHANGE_DELETE)
		change->holdoff_s = (uint32_t)dispatcher->settings->holdoff_s;
	const struct memlane_server *owners[OWNER_LIMIT];
	struct memlane_request request = change_request(change);
	size_t count =
		memlane_config_owners(dispatcher->cluster, NULL, &request, owners, OWNER_LIMIT);
	size_t sampled = random_below(&dispatcher->random, count);
	for (size_t i = 0; i < MIN(count, OWNER_LIMIT); i++) {
		struct destination *destination = dispatcher->by_index[owners[i]->index];
		if (destination == NULL)
			return error_set(error, -EINVAL, "%s is in two regions; give it one",
					 owners[i]->name);
		if (has_had(destination, mark))
			continue;
		int status = enqueue(dispatcher, destination, change, error);
		if (status < 0)
			return status;
		if (i == sampled)
			take_sample(dispatcher, destination, change);
	}
	return 0;
}

int dispatcher_submit(struct dispatcher *dispatcher, struct span changes, const struct mark *mark,
		      struct error *error) {
	int status = 0;
	uint64_t count = 0;
	// The lock is let go after each change, lest a large commit keep the couriers waiting.
	for (struct change change; status == 0 && change_unpack(&changes, &change); count++) {
		pthread_mutex_lock(&dispatcher->lock);
		status = route(dispatcher, &change, mark, error);
		pthread_mutex_unlock(&dispatcher->lock);
	}
	dispatcher->counters.changes_total += mark != NULL ? count : 0;
	return status;
}

static void drop_lanes_reached(struct position *ahead, const struct position *read) {
	for (size_t i = ahead->count; i > 0; i--) {
		const struct mark *mark = position_find(read, ahead->marks[i - 1].lane);
		if (mark != NULL && mark->sequence >= ahead->marks[i - 1].sequence)
			position_forget(ahead, mark->lane);
	}
}

static void advance(struct dispatcher *dispatcher, const struct position *position) {
	position_copy(&dispatcher->read, position);
	dispatcher->ordinal++;
	for (size_t i = 0; i < dispatcher->count; i++)
		drop_lanes_reached(&dispatcher->destinations[i].ahead, position);
}

void dispatcher_advance(struct dispatcher *dispatcher, const struct position *position) {
	pthread_mutex_lock(&dispatcher->lock);
	advance(dispatcher, position);
	pthread_mutex_unlock(&dispatcher->lock);
}

int dispatcher_lose_commit(struct dispatcher *dispatcher, const struct mark *mark,
			   struct error *error) {
	if (admit_loss(dispatcher, "", error) < 0)
		return -ENODATA;
	pthread_mutex_lock(&dispatcher->lock);
	for (size_t i = 0; i < dispatcher->count; i++)
		if (!has_had(&dispatcher->destinations[i], mark))
			order_flush(dispatcher, &dispatcher->destinations[i]);
	pthread_mutex_unlock(&dispatcher->lock);
	return 0;
}

// The position of a server that no other is plainly behind, of those that are past the reader.
static const struct position *nearest_ahead(const struct dispatcher *dispatcher) {
	const struct position *nearest = NULL;
	for (size_t i = 0; i < dispatcher->count; i++) {
		const struct position *ahead = &dispatcher->destinations[i].ahead;
		if (ahead->count > 0 && (nearest == NULL || position_covers(nearest, ahead)))
			nearest = ahead;
	}
	return nearest;
}

// Partitions interleave differently in each run, so two servers can each lead in another lane.
int dispatcher_lose_log(struct dispatcher *dispatcher, struct position *position,
			const struct position *fallback, struct error *error) {
	if (admit_loss(dispatcher, "", error) < 0)
		return -ENODATA;
	pthread_mutex_lock(&dispatcher->lock);
	const struct position *nearest = nearest_ahead(dispatcher);
	for (size_t i = 0; i < dispatcher->count; i++) {
		struct destination *destination = &dispatcher->destinations[i];
		if (nearest == NULL || !position_covers(&destination->ahead, nearest))
			order_flush(dispatcher, destination);
	}
	if (nearest == NULL)
		position_copy(position, fallback);
	for (size_t i = 0; nearest != NULL && i < nearest->count; i++)
		position_advance(position, nearest->marks[i]);
	advance(dispatcher, position);
	pthread_mutex_unlock(&dispatcher->lock);
	return 0;
}
