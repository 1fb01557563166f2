// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/watch_command.h"

#include <errno.h>

#define WATCH_USAGE_WORD(enumerator, word) " [" word "]"
// memcached answers a bare ERROR, which a client knows by its first word.
#define ERROR_BAD_WATCH "ERROR usage: watch" WATCH_KINDS(WATCH_USAGE_WORD) " [prefix=PREFIX]"

// NULL if the settings allow these kinds of event to be watched.
static const char *refusal_of(const struct service *service, uint32_t kinds) {
	if (service->watch_disabled)
		return "CLIENT_ERROR watch commands not allowed";
	if (service->dumps_disabled && kinds != 1U << WATCH_CONNEVENTS)
		return "CLIENT_ERROR watching keys not allowed: the server has --disable-dumping";
	return NULL;
}

// NULL, or the error.
static const char *start_watching(struct session *session, struct span words) {
	struct watch_filter filter;
	if (!watch_filter_parse(words, &filter)) {
		COUNT(session->reader->counters, bad_commands);
		return ERROR_BAD_WATCH;
	}
	const char *refusal = refusal_of(session->service, filter.kinds);
	if (refusal != NULL)
		return refusal;
	int status = watcher_open(&session->events.stats->watch, &filter, session->worker,
				  session->connection, &session->watcher);
	if (status == -EMFILE)
		return "WATCHER_TOO_MANY log watcher limit reached";
	return status < 0 ? "WATCHER_FAILED failed to add log watcher" : NULL;
}

void text_watch(struct session *session, const struct request *request) {
	const char *error = start_watching(session, request->arguments);
	if (error == NULL && session->resumes_watch)
		watch_line_print_restart(session->output);
	else
		reply_line(session->output, error != NULL ? error : "OK");
	// A client that was watching before the restart would wait for lines for ever.
	session->closing = error != NULL && session->resumes_watch;
}

void watch_step(struct session *session) {
	session_consume(session, session->input.length);
	// A reload may have forbidden it.
	const char *refusal = refusal_of(session->service, session->watcher->kinds);
	if (refusal != NULL) {
		reply_line(session->output, refusal);
		watch_end(session);
		session->closing = true;
	} else if (!watcher_print_some(session->watcher, session->service->cache,
				       session->output)) {
		session->needs_input = true;
	}
}

void watch_end(struct session *session) {
	if (session->watcher != NULL)
		watcher_close(&session->events.stats->watch, session->watcher);
	session->watcher = NULL;
}
