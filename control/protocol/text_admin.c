// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The text protocol's commands on the server as a whole.

#include "protocol/text.h"

#include "stats/reports.h"

#include <errno.h>

void text_flush_all(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	int32_t exptime = 0;
	if (words.length > 0 && !request_read_exptime(span_take_word(&words), &exptime))
		text_reject(session, ERROR_BAD_EXPTIME);
	else if (counted_flush(session, exptime))
		reply_line(session->output, "OK");
	else
		reply_line(session->output, "CLIENT_ERROR flush_all not allowed");
}

static struct span without_leading_spaces(struct span words) {
	struct span rest = words;
	return span_skip(words, (size_t)(span_take_word(&rest).data - words.data));
}

// Once a report is open, report_stream_step() writes the reply.
static void text_check_opened(struct session *session, int status, const char *bad_arguments) {
	if (status == -ENOMEM)
		reply_line(session->output, "SERVER_ERROR out of memory writing stats");
	else if (status < 0)
		text_reject(session, bad_arguments);
}

// memlane keeps no counts by prefix as requests come, so the dump is empty. See `stats audit`.
static void text_stats_detail(struct session *session, struct span action) {
	if (span_equal(action, SPAN("on")) || span_equal(action, SPAN("off")))
		reply_line(session->output, "OK");
	else if (span_equal(action, SPAN("dump")))
		reply_end(session->output);
	else
		text_reject(session, "CLIENT_ERROR usage: stats detail on|off|dump");
}

void text_stats(struct session *session, const struct request *request) {
	struct reports *reports = session->service->reports;
	struct span words = request->arguments;
	struct span group = span_take_word(&words);
	if (session_hides_report(session, group)) {
		buffer_append_format(session->output, "CLIENT_ERROR stats %.*s not allowed\r\n",
				     SPAN_FORMAT(group));
	} else if (span_equal(group, SPAN("reset"))) {
		reports_reset(reports, session->worker);
		reply_line(session->output, "RESET");
	} else if (span_equal(group, SPAN("detail"))) {
		text_stats_detail(session, span_take_word(&words));
	} else if (span_equal(group, SPAN("cachedump"))) {
		int status = report_open_cachedump(reports, without_leading_spaces(words),
						   &session->report);
		text_check_opened(session, status, ERROR_BAD_FORMAT);
	} else {
		int status = report_open_stats(reports, without_leading_spaces(request->arguments),
					       &session->report);
		text_check_opened(session, status, "ERROR");
	}
}

void text_lru_crawler(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	struct span action = span_take_word(&words);
	bool is_mgdump = span_equal(action, SPAN("mgdump"));
	if (session_hides_report(session, action)) {
		reply_line(session->output,
			   is_mgdump ? "ERROR key dump not allowed" : "ERROR metadump not allowed");
	} else if ((is_mgdump || span_equal(action, SPAN("metadump"))) && !request->noreply) {
		int status = (is_mgdump ? report_open_mgdump : report_open_metadump)(
			session->service->reports, words, &session->report);
		text_check_opened(session, status, "BADCLASS invalid class id");
		if (status == 0)
			reply_line(session->output, "OK");
	} else if (span_equal(action, SPAN("enable")) || span_equal(action, SPAN("crawl"))) {
		// Expired values are always being freed.
		reply_line(session->output, "OK");
	} else {
		text_reject(session, "ERROR");
	}
}

// Clients send this as a harmless probe. What is logged is the operator's choice, made with -v.
void text_verbosity(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	uint64_t level = 0;
	if (span_to_unsigned(span_take_word(&words), &level))
		reply_line(session->output, "OK");
	else
		text_reject(session, ERROR_BAD_FORMAT);
}

void text_decline(struct session *session, const struct request *request) {
	static const char *const reasons[COMMAND_UNKNOWN] = {
		[COMMAND_SLABS] = "CLIENT_ERROR pages move between classes by themselves",
		[COMMAND_MEMLIMIT] = "MEMLIMIT_ADJUST_FAILED the size is fixed: restart with -m",
		[COMMAND_SHUTDOWN] = "SERVER_ERROR: shutdown not enabled",
	};
	reply_line(session->output, reasons[request->command]);
}

void text_quit(struct session *session, UNUSED const struct request *request) {
	session->closing = true;
}
