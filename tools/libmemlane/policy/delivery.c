// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/delivery.h"

#include "libmemlane/transport/delete_queue.h"

#include <stdlib.h>

bool write_leaves_old_value(const struct operation *operation) {
	const struct memlane_request *request = &operation->request;
	enum memlane_verb verb = request->verb;
	if (request->server != NULL)
		return false;
	if (verb == MEMLANE_META)
		return strchr("sda", request->meta[1]) != NULL;
	return verb == MEMLANE_SET || verb == MEMLANE_DELETE ||
	       (verb >= MEMLANE_CAS && verb <= MEMLANE_DECR);
}

static unsigned severity_of(enum memlane_status status) {
	static const unsigned severities[MEMLANE_NOT_NUMERIC + 1] = {
		[MEMLANE_MISS] = 1,         [MEMLANE_OK] = 2,          [MEMLANE_REFUSED] = 3,
		[MEMLANE_NOT_NUMERIC] = 4,  [MEMLANE_QUEUED] = 5,      [MEMLANE_UNSUPPORTED] = 6,
		[MEMLANE_SERVER_ERROR] = 7, [MEMLANE_UNAVAILABLE] = 8, [MEMLANE_NO_MEMORY] = 9,
	};
	return severities[status];
}

bool write_note_status(struct operation *operation, enum memlane_status status) {
	bool is_worse = severity_of(status) > severity_of(operation->writing.status);
	if (is_worse)
		operation->writing.status = status;
	return is_worse;
}

// Whether the request's outcome is built on the present value, which is right as it is if that
// fails.
static bool builds_on_value(const struct memlane_request *request) {
	return request->verb == MEMLANE_META
		       ? request->meta[1] == 'a'
		       : request->verb >= MEMLANE_CAS && request->verb != MEMLANE_REPLACE;
}

// A write that has timed out, and has not left yet, would leave whenever the application next calls
// the client. A value sent that late could overwrite newer ones. So one that was to replace the old
// value is turned into a delete, and any other is dropped.
static void cancel_value(struct operation *operation, struct command *command) {
	const struct memlane_request *request = &operation->request;
	if (operation->result.status != MEMLANE_TIMED_OUT || request->server != NULL ||
	    request->version != 0 || command->kind == COMMAND_DELETE || command->is_sent)
		return;
	if (write_leaves_old_value(operation) && !builds_on_value(request)) {
		command->kind = COMMAND_DELETE;
		command->flags = 0;
		command->meta = SPAN("");
	} else if (command->kind != COMMAND_FLUSH && request->verb != MEMLANE_MARK) {
		command->send_by_ms = operation->client->transport.now_ms;
	}
}

// A router reports a server that it cannot reach as SERVER_ERROR, just as it passes on that
// server's own errors. So any but the two usual errors of a server counts as the router's.
static bool may_be_routers_error(const struct answer *answer) {
	return answer->status == MEMLANE_SERVER_ERROR &&
	       span_starts_with(answer->message, SPAN("SERVER_ERROR")) &&
	       !span_starts_with(answer->message, SPAN("SERVER_ERROR object too large")) &&
	       !span_starts_with(answer->message, SPAN("SERVER_ERROR out of memory"));
}

// A server never refuses a plain delete, so a peer that does is a router, whatever the file says.
static bool owner_is_failing_router(const struct delivery *delivery, const struct answer *answer) {
	const struct command *command = &delivery->command;
	bool is_plain_delete =
		command->kind == COMMAND_DELETE && command->version == 0 && command->holdoff_s == 0;
	return delivery->next_hop == delivery->owner && may_be_routers_error(answer) &&
	       (delivery->owner->endpoint->public.is_router || is_plain_delete);
}

static struct missed_delete missed_delete_of(const struct command *command) {
	bool is_tombstone = command->kind == COMMAND_DELETE && command->version != 0;
	return (struct missed_delete){command->key, is_tombstone ? command->version : 0,
				      is_tombstone ? command->ttl_s : 0, command->holdoff_s};
}

static bool needs_making_up(const struct delivery *delivery) {
	const struct operation *operation = delivery->operation;
	return delivery->role == DELIVERY_FOLLOWS || write_leaves_old_value(operation) ||
	       operation->request.verb == MEMLANE_FLUSH_ALL ||
	       (delivery->command.kind == COMMAND_DELETE && operation->request.verb == MEMLANE_ADD);
}

// True if the owner will get a delete, or a flush, in place of the command that it has missed.
static bool make_up(const struct delivery *delivery) {
	struct missed_delete missed = missed_delete_of(&delivery->command);
	return delivery->command.kind == COMMAND_FLUSH ? delete_queue_add_flush(delivery->owner)
						       : delete_queue_add(delivery->owner, &missed);
}

// A refused delete is kept only in memory. With a spool, MEMLANE_QUEUED would promise more.
static enum memlane_status status_after(const struct delivery *delivery,
					const struct answer *answer, bool router_failed) {
	if (!needs_making_up(delivery))
		return answer->status;
	if (answer->status == MEMLANE_UNAVAILABLE || router_failed)
		return make_up(delivery) ? MEMLANE_QUEUED : answer->status;
	if (!owner_is_failing_router(delivery, answer) || delivery->command.kind == COMMAND_FLUSH)
		return answer->status;
	struct missed_delete missed = missed_delete_of(&delivery->command);
	return delete_queue_add_refused(delivery->owner, &missed) &&
			       !server_has_spool(delivery->owner)
		       ? MEMLANE_QUEUED
		       : answer->status;
}

// False if memory is short.
static bool keep_outcome(struct operation *operation, const struct delivery *delivery,
			 const struct answer *answer) {
	if (operation_has_result(operation) || answer->status != MEMLANE_OK)
		return true;
	bool is_gat = delivery->command.kind == COMMAND_GAT;
	operation->result.number = answer->number;
	// A peer without `ms` stores the value and gives no CAS.
	if ((delivery->command.with_cas && answer->cas != 0) || is_gat ||
	    delivery->command.kind == COMMAND_META)
		operation->result.cas = answer->cas;
	if (!answer->has_value || (!is_gat && delivery->command.kind != COMMAND_META))
		return true;
	if ((is_gat && !operation_admit_value(operation, answer->value)) ||
	    !operation_keep_value(operation, answer->value))
		return false;
	operation_note_value(operation, answer, delivery->source);
	return true;
}

void write_count_answer(struct operation *operation) {
	if (--operation->writing.outstanding == 0)
		operation_schedule(operation, operation->writing.after_answers);
}

static void delivery_done(struct command *command, const struct answer *answer) {
	struct delivery *delivery = CONTAINER_OF(command, struct delivery, command);
	struct operation *operation = delivery->operation;
	bool router_failed =
		delivery->next_hop != delivery->owner &&
		(answer->status == MEMLANE_UNAVAILABLE || may_be_routers_error(answer));
	if (router_failed && command_may_repeat(command)) {
		delivery->next_hop = delivery->owner;
		server_submit(delivery->owner, command);
		return;
	}
	delivery->is_answered = true;
	delivery->has_stored = answer->status == MEMLANE_OK &&
			       (command->kind == COMMAND_SET || command->kind == COMMAND_ADD);
	enum memlane_status status = status_after(delivery, answer, router_failed);
	delivery->is_missed = status == MEMLANE_QUEUED;
	if (delivery->role == DELIVERY_DECIDES && !keep_outcome(operation, delivery, answer))
		status = MEMLANE_NO_MEMORY;
	bool is_lost = severity_of(status) >= severity_of(MEMLANE_SERVER_ERROR);
	bool counts = delivery->role != DELIVERY_FOLLOWS || is_lost;
	if (counts && write_note_status(operation, status))
		operation_note_answer(operation, delivery->next_hop, answer);
	write_count_answer(operation);
}

static bool gat_has_space(const struct command *command) {
	return operation_has_space(CONTAINER_OF(command, struct delivery, command)->operation);
}

static void submit(struct delivery *delivery, command_done *done) {
	struct operation *operation = delivery->operation;
	delivery->command.done = done;
	delivery->command.is_late = operation->writing.is_late;
	delivery->command.is_direct = operation->request.server != NULL;
	delivery->command.keeps_order = operation->writing.follows != NULL;
	if (delivery->command.kind == COMMAND_GAT && operation_limits_values(operation))
		delivery->command.has_space = gat_has_space;
	operation->writing.outstanding++;
	server_submit(delivery->next_hop, &delivery->command);
}

// False if the owner has its command already. A precaution that is to give way is taken out.
static bool make_way_for(struct writing *writing, const struct delivery *planned) {
	struct delivery **link = &writing->deliveries;
	while (*link != NULL && (*link)->owner != planned->owner)
		link = &(*link)->next;
	struct delivery *known = *link;
	if (known == NULL)
		return true;
	if (!known->is_precaution || !known->is_answered || planned->command.kind != COMMAND_SET)
		return false;
	*link = known->next;
	free(known);
	return true;
}

void delivery_start(struct operation *operation, struct delivery planned,
		    const struct endpoint *router) {
	struct writing *writing = &operation->writing;
	if (writing->only_queues) {
		write_note_status(operation,
				  make_up(&planned) ? MEMLANE_QUEUED : MEMLANE_UNAVAILABLE);
		return;
	}
	if (!make_way_for(writing, &planned))
		return;
	struct delivery *delivery = malloc(sizeof(*delivery));
	if (delivery == NULL) {
		planned.operation = operation;
		if (needs_making_up(&planned))
			make_up(&planned);
		write_note_status(operation, MEMLANE_NO_MEMORY);
		return;
	}
	*delivery = planned;
	delivery->operation = operation;
	delivery->is_precaution =
		planned.role == DELIVERY_FOLLOWS && planned.command.kind == COMMAND_DELETE;
	delivery->next = writing->deliveries;
	writing->deliveries = delivery;
	delivery->next_hop =
		router != NULL ? client_server(operation->client, router) : planned.owner;
	// Through the router, the write could overtake the owner's replay.
	if (!server_is_current(planned.owner) || delivery->next_hop->down)
		delivery->next_hop = planned.owner;
	if (planned.command.kind == COMMAND_META && strstr(operation->request.meta, " I") != NULL)
		server_note_stale_value(planned.owner);
	cancel_value(operation, &delivery->command);
	counters_of(operation)->router_writes += delivery->next_hop->endpoint->public.is_router;
	submit(delivery, delivery_done);
}

bool delivery_was_missed(const struct operation *operation, const struct server *owner) {
	const struct delivery *delivery = operation->writing.deliveries;
	while (delivery != NULL && delivery->owner != owner)
		delivery = delivery->next;
	return delivery != NULL && delivery->is_missed;
}

void delivery_undo(struct delivery *delivery, uint32_t holdoff_s) {
	delivery->command = (struct command){
		.kind = COMMAND_DELETE, .key = delivery->command.key, .holdoff_s = holdoff_s};
	delivery->next_hop = delivery->owner;
	delivery->role = DELIVERY_FOLLOWS;
	submit(delivery, delivery_done);
}

void delivery_flush_again(struct delivery *delivery) {
	delivery->command = (struct command){.kind = COMMAND_FLUSH};
	submit(delivery, delivery_done);
}

// Without an answer, the replica may have any value. A miss is harmless except at the first, where
// it means that a delete has come after the set, and perhaps before it at the others.
static void read_back_done(struct command *command, const struct answer *answer) {
	const struct delivery *delivery = CONTAINER_OF(command, struct delivery, command);
	struct operation *operation = delivery->operation;
	const struct memlane_request *request = &operation->request;
	bool is_ours =
		answer->status == MEMLANE_OK && answer->flags == request->flags &&
		span_equal(answer->value, (struct span){request->value, request->value_length});
	operation->writing.replicas_differ |=
		!is_ours && (answer->status != MEMLANE_MISS || delivery->role == DELIVERY_DECIDES);
	write_count_answer(operation);
}

void delivery_read_back(struct delivery *delivery) {
	delivery->command = (struct command){
		.kind = COMMAND_GET, .key = delivery->command.key, .as_stored = true};
	delivery->next_hop = delivery->owner;
	submit(delivery, read_back_done);
}

void deliveries_abandon(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL;
	     next = next->next) {
		next->command.is_late = true;
		if (next->command.done == delivery_done)
			cancel_value(operation, &next->command);
		server_note_abandoned(next->next_hop);
	}
}

void deliveries_free(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL;) {
		struct delivery *delivery = next;
		next = delivery->next;
		free(delivery);
	}
	operation->writing.deliveries = NULL;
}
