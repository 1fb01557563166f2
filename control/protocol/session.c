// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/session.h"

#include "common/base/assertions.h"
#include "common/proto/reply.h"
#include "common/store/grace.h"
#include "protocol/binary_commands.h"
#include "protocol/text_commands.h"
#include "protocol/watch_command.h"
#include "stats/stats.h"

#include <stdlib.h>

// More than any report takes, except those that walk all keys.
#define SUSPEND_REPORT_STEPS 16

struct session *session_create(const struct service *service, struct cache_worker *worker,
			       bool datagrams) {
	struct session *session = malloc(sizeof(*session));
	if (session == NULL)
		return NULL;
	*session = (struct session){.service = service, .worker = worker, .datagrams = datagrams};
	session->events = (struct client_events){stats_source(service->stats),
						 .reader = cache_worker_reader(worker)};
	session_reset(session);
	return session;
}

void session_destroy(struct session *session) {
	if (session == NULL)
		return;
	session_reset(session);
	events_end(&session->events);
	free(session);
}

void session_connect(struct session *session, struct peer peer, void *connection) {
	session->events.peer = peer;
	session->connection = connection;
	events_note_connect(&session->events);
}

void session_disconnect(struct session *session, enum close_reason reason) {
	events_note_disconnect(&session->events, reason);
}

// The ACL may answer some keys of a datagram that the session never runs.
void session_start_datagram(struct session *session, struct peer peer) {
	session->events.peer = peer;
	events_serve(&session->events);
}

int sessions_wake_watchers(const struct service *service, const struct cache_worker *worker,
			   void (*wake)(void *connection)) {
	return watch_wake(&stats_source(service->stats)->watch, worker, wake);
}

static void session_drop_report(struct session *session) {
	if (session->report != NULL)
		report_close(session->report);
	session->report = NULL;
}

void session_reset(struct session *session) {
	session_drop_report(session);
	watch_end(session);
	*session = (struct session){
		.service = session->service,
		.worker = session->worker,
		.reader = cache_worker_reader(session->worker),
		.events = session->events,
		.connection = session->connection,
		.datagrams = session->datagrams,
		.protocol = session->service->protocol,
	};
}

static void emit_text(void *context, struct span name, struct span value) {
	struct session *session = context;
	reply_stat(session->output, name, value);
}

static void emit_binary(void *context, struct span name, struct span value) {
	struct session *session = context;
	binary_append_reply(session->output, &session->binary,
			    &(struct binary_reply){.key = name, .value = value});
}

static void session_step_report(struct session *session) {
	bool is_binary = session->protocol == PROTOCOL_BINARY;
	struct stat_writer writer = {is_binary ? emit_binary : emit_text, session};
	if (!report_step(session->report, session->worker, &writer, session->output))
		return;
	if (is_binary)
		emit_binary(session, SPAN(""), SPAN(""));
	else
		reply_line(session->output, report_last_line(session->report));
	session_drop_report(session);
}

static void session_start_request(struct session *session) {
	if (session->datagrams && !request_may_start(session->input)) {
		session->closing = true;
		return;
	}
	if (session->protocol == PROTOCOL_AUTO)
		session->protocol = (uint8_t)session->input.data[0] == BINARY_REQUEST_MAGIC
					    ? PROTOCOL_BINARY
					    : PROTOCOL_ASCII;
	session->wanted_bytes = 0;
	if (session->protocol == PROTOCOL_BINARY)
		binary_step(session);
	else
		text_step(session);
}

// The binary protocol has one status for both of the server's failures.
static void session_reply_failure(struct session *session, const char *line) {
	if (session->protocol == PROTOCOL_BINARY)
		binary_append_error(session->output, &session->binary, BINARY_NO_MEMORY, NULL);
	else
		reply_line(session->output, line);
}

// Ends the current request with an error in place of the reply that began at `start`.
static void session_replace_reply(struct session *session, size_t start) {
	buffer_truncate(session->output, start);
	session_drop_report(session);
	if (session->multiget.keys_bytes > 0)
		multiget_end(session);
	session_reply_failure(session, "SERVER_ERROR out of memory writing get response");
	// If even the error does not fit, close. The client would take the next reply for this one.
	if (session->output->overflowed) {
		session->output->length = start;
		session->closing = true;
	}
}

// A bounded piece of work: one request, or part of a multiget, a report or a watcher's lines.
static void session_step(struct session *session) {
	size_t start = session->output->length;
	// This step may go offline, after which an earlier step's item cannot be read.
	reply_fill_gap(session->output, session->reader->store);
	if (session->report != NULL)
		session_step_report(session);
	else if (session->multiget.keys_bytes > 0)
		multiget_step(session);
	else if (UNLIKELY(session->watcher != NULL))
		watch_step(session);
	else
		session_start_request(session);
	if (UNLIKELY(access_log_is_filling(&session->reader->lane->accesses)))
		sizing_try_collect(stats_source(session->service->stats)->sizing);
	if (UNLIKELY(session->output->overflowed))
		session_replace_reply(session, start);
}

static bool session_has_work(const struct session *session) {
	return !session->closing && !session->needs_input &&
	       (session->report != NULL || session->watcher != NULL ||
		session->input.length >= MAX(session->wanted_bytes, 1));
}

static void session_enter(struct session *session, struct span input, struct buffer *output,
			  size_t output_bytes) {
	// Offline, an item could be reused while its value is being copied (invariant 1).
	ASSERT(thread_is_online());
	session->input = input;
	session->output = output;
	session->output_bytes = output_bytes;
	session->needs_input = false;
	events_serve(&session->events);
	if (input.length > 0)
		session_consume(session, session->skip_bytes);
}

static struct session_outcome session_leave(const struct session *session, struct span input) {
	if (session->closing)
		return (struct session_outcome){SESSION_CLOSED, input.length, 0};
	return (struct session_outcome){
		.status = session_has_work(session) ? SESSION_PAUSED : SESSION_NEEDS_INPUT,
		.consumed_bytes = input.length - session->input.length,
		.wanted_bytes = session->wanted_bytes,
	};
}

struct session_outcome session_run(struct session *session, struct span input,
				   struct buffer *output, struct session_turn turn) {
	session_enter(session, input, output, turn.output_bytes);
	for (size_t steps = 0; steps < turn.requests && output->length < turn.output_bytes &&
			       session_has_work(session);
	     steps++)
		session_step(session);
	return session_leave(session, input);
}

struct session_outcome session_refuse(struct session *session, struct span input,
				      struct buffer *output) {
	session_enter(session, input, output, SIZE_MAX);
	session->wanted_bytes = 0;
	session->refusing = true;
	if (session_has_work(session))
		session_step(session);
	session->refusing = false;
	// Without its whole line or head, there is no telling where the request ends.
	if (session->needs_input && session->protocol == PROTOCOL_ASCII)
		reply_line(output, "SERVER_ERROR out of memory reading request");
	session->closing |= session->needs_input;
	return session_leave(session, input);
}

static void session_end_report(struct session *session) {
	for (unsigned steps = 0; session->report != NULL && steps < SUSPEND_REPORT_STEPS; steps++)
		session_step(session);
	if (session->report == NULL)
		return;
	session_drop_report(session);
	session_reply_failure(session, "SERVER_ERROR the server is restarting");
}

struct session_state session_suspend(struct session *session, struct buffer *input_start,
				     struct buffer *output) {
	session_enter(session, SPAN(""), output, SIZE_MAX);
	session_end_report(session);
	if (session->multiget.keys_bytes > 0) {
		const struct command_row *row = &command_table[session->multiget.command];
		buffer_append_format(input_start, "%.*s ", SPAN_FORMAT(row->name));
		if (row->syntax == SYNTAX_TIMED_KEYS)
			buffer_append_format(input_start, "%d ", session->multiget.exptime);
	}
	if (session->watcher != NULL)
		watcher_print_command(session->watcher, input_start);
	return (struct session_state){session->skip_bytes, (uint8_t)session->protocol,
				      session->replays_deletes, .closing = session->closing,
				      .was_watching =
					      session->watcher != NULL || session->resumes_watch};
}

void session_resume(struct session *session, const struct session_state *state) {
	session->skip_bytes = state->skip_bytes;
	if (state->protocol != PROTOCOL_AUTO)
		session->protocol = state->protocol;
	session->replays_deletes = state->replays_deletes;
	session->closing = state->closing;
	session->resumes_watch = state->was_watching;
}
