// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Getting a write to each of its servers, and making one status of their answers.

#include "libmemlane/policy/write.h"

#include <stdlib.h>

// The write's part for one server.
struct delivery {
	struct command command;
	struct delivery *next;
	struct operation *operation;
	struct server *owner;
	struct server *carrier; // the owner, or a router
	bool has_added;
};

void write_free(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL;) {
		struct delivery *delivery = next;
		next = delivery->next;
		free(delivery);
	}
	operation->writing.deliveries = NULL;
}

// The result is the worst of the servers' answers.
static unsigned severity_of(enum memlane_status status) {
	static const unsigned severities[MEMLANE_PENDING + 1] = {
		[MEMLANE_MISS] = 1,        [MEMLANE_OK] = 2,          [MEMLANE_REFUSED] = 3,
		[MEMLANE_QUEUED] = 4,      [MEMLANE_UNSUPPORTED] = 5, [MEMLANE_SERVER_ERROR] = 6,
		[MEMLANE_UNAVAILABLE] = 7, [MEMLANE_NO_MEMORY] = 8,
	};
	return severities[status];
}

bool write_note_status(struct operation *operation, enum memlane_status status) {
	bool is_worse = severity_of(status) > severity_of(operation->writing.status);
	if (is_worse)
		operation->writing.status = status;
	return is_worse;
}

// The client may next be called at any time, and a value sent then could undo any number of later
// writes. A delete cannot, and still ends the old value.
static void withhold(const struct operation *operation, struct command *command) {
	const struct memlane_request *request = &operation->request;
	if (operation->result.status != MEMLANE_TIMED_OUT || request->server != NULL ||
	    request->version != 0)
		return;
	if (request->verb == MEMLANE_SET) {
		command->kind = COMMAND_DELETE;
		command->flags = 0;
	} else if (command->kind == COMMAND_ADD) {
		command->send_by_ms = operation->client->transport.now_ms;
	}
}

void write_withhold(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL; next = next->next)
		withhold(operation, &next->command);
}

// twemproxy reports a server that it cannot reach in the same form as that server's own errors.
static bool is_routers_failure(const struct answer *answer) {
	return answer->status == MEMLANE_UNAVAILABLE ||
	       (answer->status == MEMLANE_SERVER_ERROR &&
		!span_starts_with(answer->message, SPAN("SERVER_ERROR object too large")) &&
		!span_starts_with(answer->message, SPAN("SERVER_ERROR out of memory")));
}

static void delivery_done(struct command *command, const struct answer *answer) {
	struct delivery *delivery = CONTAINER_OF(command, struct delivery, command);
	struct operation *operation = delivery->operation;
	enum memlane_status status = answer->status;
	bool router_failed = delivery->carrier != delivery->owner && is_routers_failure(answer);
	delivery->has_added = command->kind == COMMAND_ADD && status == MEMLANE_OK;
	if (router_failed && command_may_repeat(command)) {
		delivery->carrier = delivery->owner;
		server_submit(delivery->owner, command);
		return;
	}
	if ((status == MEMLANE_UNAVAILABLE || router_failed) && leaves_old_value(operation) &&
	    backlog_add(delivery->owner, &operation->entry, command->holdoff_s))
		status = MEMLANE_QUEUED;
	if (write_note_status(operation, status))
		operation_blame(operation, delivery->carrier, answer);
	if (--operation->writing.outstanding == 0)
		operation_schedule(operation, write_plan);
}

// Each server gets the first command that is planned for it, and no other.
void write_deliver(struct operation *operation, const struct endpoint *owner,
		   const struct endpoint *router, struct command command) {
	struct transport *transport = &operation->client->transport;
	struct server *server = transport_server(transport, owner);
	struct writing *writing = &operation->writing;
	for (const struct delivery *known = writing->deliveries; known != NULL; known = known->next)
		if (known->owner == server)
			return;
	struct delivery *delivery = malloc(sizeof(*delivery));
	if (delivery == NULL) {
		write_note_status(operation, MEMLANE_NO_MEMORY);
		return;
	}
	bool is_carried =
		router != NULL && !server->down && !transport_server(transport, router)->down;
	*delivery = (struct delivery){command, writing->deliveries, operation, server,
				      .carrier = is_carried ? transport_server(transport, router)
							    : server};
	withhold(operation, &delivery->command);
	delivery->command.done = delivery_done;
	writing->deliveries = delivery;
	writing->outstanding++;
	transport->counters.router_writes += delivery->carrier->endpoint->public.is_router;
	server_submit(delivery->carrier, &delivery->command);
}

// A fill goes to one replica, so another may have had room for an add that the first refused.
void write_undo_adds(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL;
	     next = next->next) {
		if (!next->has_added)
			continue;
		next->command = (struct command){
			.kind = COMMAND_DELETE, .key = operation->key.text, .done = delivery_done};
		operation->writing.outstanding++;
		server_submit(next->owner, &next->command);
	}
}

// Where every cluster is drained, a set is only its deletes.
bool write_stores_nowhere(const struct operation *operation) {
	for (const struct delivery *next = operation->writing.deliveries; next != NULL;
	     next = next->next)
		if (next->command.kind == COMMAND_SET)
			return false;
	return operation->request.verb == MEMLANE_SET &&
	       severity_of(operation->writing.status) <= severity_of(MEMLANE_OK);
}
