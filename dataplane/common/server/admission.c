// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/admission.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/server/login.h"
#include "common/server/stream_socket.h"

#include <errno.h>

// Each further guess then costs a connection.
#define FAILED_LOGIN_LIMIT 3

static enum listen_tls tls_choice_of(const struct front_end *front, int socket) {
	return front->settings->security.tls ? listeners_tls_of(&front->listeners, socket)
					     : LISTEN_NOTLS;
}

static void admit_if_done(struct admission *admission) {
	if (!admission_needs_handshake(admission) && admission->login != LOGIN_AWAITED)
		admission->due_ms = 0;
}

bool admission_begin(struct admission *admission, const struct front_end *front, int socket) {
	if (!security_is_on(&front->settings->security))
		return true;
	admission->due_ms = clock_steady_ms() + ADMISSION_LIMIT_MS;
	if (security_has_passwords(&front->settings->security))
		admission->login = LOGIN_AWAITED;
	enum listen_tls choice = tls_choice_of(front, socket);
	if (choice != LISTEN_NOTLS &&
	    (admission->tls = security_accept(front->security, socket, choice)) == NULL)
		return false;
	admit_if_done(admission);
	return true;
}

void admission_end(struct admission *admission) {
	if (admission->tls != NULL)
		tls_shutdown(admission->tls);
	tls_free(admission->tls);
	*admission = (struct admission){0};
}

bool admission_is_overdue(const struct admission *admission) {
	return admission_is_pending(admission) && clock_steady_ms() >= admission->due_ms;
}

// A client that was about to log in would have its password stored by a server that wants none.
bool admission_may_resume(const struct front_end *front, int socket, uint32_t login) {
	if (tls_choice_of(front, socket) != LISTEN_NOTLS)
		return false;
	if (!security_has_passwords(&front->settings->security))
		return login != LOGIN_AWAITED;
	return login == LOGIN_AWAITED || security_has_login(front->security, login);
}

void admission_resume(struct admission *admission, uint32_t login) {
	if (admission->login == LOGIN_AWAITED && login != LOGIN_NOT_NEEDED)
		admission->login = login;
	admit_if_done(admission);
}

bool admission_shake_hands(struct admission *admission, struct counters *counters) {
	if (tls_handshake(admission->tls) < 0)
		return errno == EAGAIN;
	if (!tls_was_resumed(admission->tls))
		COUNT(counters, ssl_new_sessions);
	admit_if_done(admission);
	return true;
}

// A client that only connects and leaves, as a health check does, has made no fault.
void admission_report_fault(const struct admission *admission, int socket,
			    struct counters *counters) {
	static struct log_limit limit;
	if (admission->tls == NULL || tls_fault(admission->tls) == NULL)
		return;
	if (tls_is_established(admission->tls))
		COUNT(counters, ssl_proto_errors);
	else
		COUNT(counters, ssl_handshake_errors);
	if (log_limit_allows(&limit))
		log_warning("TLS with %s failed: %s", socket_peer_text(socket).text,
			    tls_fault(admission->tls));
}

// The user's name is not logged, since people type passwords in its place.
static void note_failure(struct admission *admission, int socket, struct counters *counters) {
	static struct log_limit limit;
	COUNT(counters, auth_errors);
	admission->failed_logins++;
	if (log_limit_allows(&limit))
		log_warning("%s gave a wrong user or password", socket_peer_text(socket).text);
}

struct session_outcome admission_run(struct admission *admission, const struct front_end *front,
				     int socket, struct counters *counters, struct span input,
				     struct buffer *output) {
	struct login_step step = login_read(front->settings, input, output);
	if (step.is_attempt) {
		COUNT(counters, auth_cmds);
		admission->login = security_log_in(front->security, step.user, step.password);
		login_answer(input, admission->login != LOGIN_AWAITED, output);
		if (admission->login == LOGIN_AWAITED)
			note_failure(admission, socket, counters);
		admit_if_done(admission);
	}
	if (step.status == SESSION_CLOSED || admission->failed_logins == FAILED_LOGIN_LIMIT)
		return (struct session_outcome){SESSION_CLOSED, input.length, 0};
	return (struct session_outcome){step.consumed_bytes == input.length ? SESSION_NEEDS_INPUT
									    : step.status,
					step.consumed_bytes, 0};
}
