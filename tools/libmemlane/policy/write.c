// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/write.h"

#include "common/base/assertions.h"
#include "libmemlane/policy/delivery.h"
#include "libmemlane/policy/mirror.h"
#include "libmemlane/policy/write_plan.h"

void write_free(struct operation *operation) {
	deliveries_free(operation);
	mirror_free(operation);
}

// A late write may be waiting for a replica, a router or an earlier write of its key. It always
// counts against its key's own server, since that is known before it begins and does not change.
static struct server *charged_server(struct operation *write) {
	return write->request.server != NULL ? named_server(write)
					     : client_home_server(write->client, &write->key);
}

static size_t held_bytes(const struct operation *write) {
	return sizeof(*write) + write->request.key_length + write->request.value_length;
}

static void late_add(struct operation *write) {
	if (!write->live || write->writing.is_late)
		return;
	struct transport *transport = &write->client->transport;
	struct server *server = charged_server(write);
	if (server->late_bytes <= transport->settings.late_bytes)
		server->within_late_limit_ms = transport->polling_time_ms;
	server->late_bytes += held_bytes(write);
	transport->counters.late_bytes += held_bytes(write);
	write->writing.is_late = true;
}

// A healthy server can be over late-limit for a moment after a burst. So writes are refused only
// once it has stayed over the limit for tcp-timeout-ms in which the client was polling.
static bool late_admits(struct operation *write) {
	const struct transport *transport = &write->client->transport;
	const struct client_settings *settings = &transport->settings;
	// The usual case, in which the key need not be hashed.
	if (transport->counters.late_bytes <= settings->late_bytes)
		return true;
	const struct server *server = charged_server(write);
	return server->late_bytes <= settings->late_bytes ||
	       transport->polling_time_ms < server->within_late_limit_ms + settings->tcp_timeout_ms;
}

static void forget_last_write(struct operation *write) {
	if (write->writing.is_last)
		keyset_remove(&write->client->last_writes, &write->entry);
	write->writing.is_last = false;
}

static operation_step write_end;

static void write_finish(struct operation *write, enum memlane_status status) {
	struct memlane_client *client = write->client;
	DEBUG_ASSERT(write->writing.outstanding == 0);
	if (write->writing.is_late) {
		charged_server(write)->late_bytes -= held_bytes(write);
		counters_of(write)->late_bytes -= held_bytes(write);
	}
	forget_last_write(write);
	// At the end, since reads do not wait for a flush as they do for a write of their key.
	if (write->request.verb == MEMLANE_FLUSH || write->request.verb == MEMLANE_FLUSH_ALL ||
	    write->request.verb == MEMLANE_FLUSH_PREFIX)
		local_cache_note_flush(&client->local);
	if (write->writing.then_queues)
		write_plan_queue_deletes(write);
	struct operation *follower = write->writing.follower;
	if (follower != NULL)
		follower->writing.follows = NULL;
	if (follower != NULL && follower->writing.awaits_end)
		operation_schedule(follower, write_end);
	struct operation *waiter;
	TAILQ_FOREACH(waiter, &write->writing.waiters, link) {
		waiter->waits_for = NULL;
	}
	TAILQ_CONCAT(&client->runnable, &write->writing.waiters, link);
	counters_of(write)->writes_pending--;
	write_free(write);
	operation_finish(write, status);
}

// NULL if there is none, or the request names its server: one connection keeps those in order.
static struct operation *last_write_before(struct operation *operation) {
	if (operation->request.server != NULL)
		return NULL;
	struct keyset_entry *found =
		keyset_find(&operation->client->last_writes, &operation->entry);
	return found != NULL ? CONTAINER_OF(found, struct operation, entry) : NULL;
}

// The only step of a write that was not admitted.
static void late_refuse(struct operation *write) {
	struct answer answer = {
		.status = write->writing.status,
		.message = SPAN("its keys' writes, to it or to other servers, are past late-limit"),
	};
	operation_note_answer(write, charged_server(write), &answer);
	write_finish(write, answer.status);
}

// A write that is not admitted becomes queued deletes, whose memory has a limit of its own. They
// are queued at once, so that a spool has them before the caller is told. An earlier write of the
// key that is still under way may land after them, so it queues them again as it ends.
static void late_turn_into_deletes(struct operation *write) {
	struct client_counters *counters = counters_of(write);
	struct operation *earlier = last_write_before(write);
	enum memlane_verb verb = write->request.verb;
	counters->late_refusals++;
	local_cache_note_write(&write->client->local, &write->entry);
	if (!write_leaves_old_value(write)) {
		// Only one that names its server can be a set or a delete here.
		bool is_dropped_delete = verb == MEMLANE_SET || verb == MEMLANE_DELETE;
		counters->deletes_dropped += is_dropped_delete;
		charged_server(write)->has_unqueued_writes |= is_dropped_delete;
		write->writing.status = MEMLANE_UNAVAILABLE;
	} else {
		write_plan_queue_deletes(write);
		if (earlier != NULL)
			earlier->writing.then_queues = true;
	}
	operation_schedule(write, late_refuse);
}

static void write_end(struct operation *operation) {
	operation->writing.awaits_end = operation->writing.follows != NULL;
	if (!operation->writing.awaits_end)
		write_finish(operation, write_plan_end(operation));
}

// Runs each time that all answers are in. It sends more commands, or ends the operation.
static void write_continue(struct operation *operation) {
	if (!operation->writing.is_mirroring)
		write_plan_continue(operation);
	if (operation->writing.outstanding == 0)
		mirror_continue(operation);
	if (operation->writing.outstanding == 0)
		write_end(operation);
}

static void write_begin(struct operation *operation) {
	operation->writing.after_answers = write_continue;
	local_cache_note_write(&operation->client->local, &operation->entry);
	write_plan_begin(operation);
	write_continue(operation);
}

static void schedule_after(struct operation *operation, struct operation *earlier,
			   operation_step *step) {
	operation->waits_for = earlier;
	operation->resume = step;
	TAILQ_INSERT_TAIL(earlier != NULL ? &earlier->writing.waiters
					  : &operation->client->runnable,
			  operation, link);
}

void schedule_after_writes(struct operation *operation, operation_step *step) {
	schedule_after(operation, last_write_before(operation), step);
}

void stop_waiting_for_writes(struct operation *operation) {
	if (operation->waits_for == NULL)
		return;
	TAILQ_REMOVE(&operation->waits_for->writing.waiters, operation, link);
	operation->waits_for = NULL;
	operation_schedule(operation, operation->resume);
}

void write_submit(struct operation *operation) {
	counters_of(operation)->writes_pending++;
	operation->writing.status = MEMLANE_PENDING;
	if (!late_admits(operation)) {
		late_turn_into_deletes(operation);
		return;
	}
	// A busy key would take one write for each round trip, if each waited for the one before.
	struct operation *earlier = last_write_before(operation);
	bool follows = earlier != NULL && write_plan_keeps_order(earlier, operation);
	if (follows) {
		operation->writing.follows = earlier;
		earlier->writing.follower = operation;
	}
	schedule_after(operation, follows ? earlier->waits_for : earlier, write_begin);
	if (operation->request.server != NULL)
		return;
	if (earlier != NULL)
		forget_last_write(earlier);
	keyset_add(&operation->client->last_writes, &operation->entry);
	operation->writing.is_last = true;
}

void write_abandon(struct operation *operation) {
	deliveries_abandon(operation);
	late_add(operation);
}
