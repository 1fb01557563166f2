// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Stats and dumps on their way out, in the words of the session's protocol.

#include "protocol/state.h"

#include "stats/reports.h"

bool session_hides_report(const struct session *session, struct span name) {
	static const char *const naming_keys[] = {"cachedump", "metadump", "mgdump", "audit",
						  "hot"};
	struct span word = span_take_word(&name);
	for (size_t i = 0; i < ARRAY_LENGTH(naming_keys); i++)
		if (span_equal(word, span_of(naming_keys[i])))
			return session->service->dumps_disabled;
	return false;
}

static void emit_text(void *context, struct span name, struct span value) {
	struct session *session = context;
	buffer_append(session->output, SPAN("STAT "));
	buffer_append(session->output, name);
	buffer_append(session->output, SPAN(" "));
	buffer_append(session->output, value);
	buffer_append(session->output, SPAN("\r\n"));
}

static void emit_binary(void *context, struct span name, struct span value) {
	struct session *session = context;
	binary_append_reply(session->output, &session->binary,
			    &(struct binary_reply){.key = name, .value = value});
}

void report_stream_step(struct session *session) {
	bool is_binary = session->protocol == PROTOCOL_BINARY;
	struct stat_sink sink = {is_binary ? emit_binary : emit_text, session};
	if (!report_step(session->report, session->worker, &sink, session->output))
		return;
	if (is_binary)
		emit_binary(session, SPAN(""), SPAN(""));
	else
		reply_line(session->output, report_last_line(session->report));
	report_close(session->report);
	session->report = NULL;
}
