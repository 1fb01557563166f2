// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/acceptor.h"

#include "common/base/log.h"
#include "common/server/stream_socket.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

// While the process is out of descriptors a listener stays readable, and polling it would spin.
#define RETRY_MS 20
#define ACCEPT_BATCH 64

struct acceptor {
	struct front_end *front;
	const struct acceptor_hooks *hooks;
	struct counters *counters;
	size_t next_worker;
	struct log_limit warnings;
	size_t count;
	struct pollfd polled[1 + LISTENER_LIMIT]; // the signalfd, then the listeners
};

static void reject(struct acceptor *acceptor, int descriptor) {
	struct span reply = SPAN("ERROR Too many open connections\r\n");
	COUNT(acceptor->counters, rejected_connections);
	if (log_limit_allows(&acceptor->warnings))
		log_warning("turning connections away at the limit, such as one from %s; raise "
			    "--conn-limit",
			    socket_peer_text(descriptor).text);
	send(descriptor, reply.data, reply.length, MSG_NOSIGNAL);
	close(descriptor);
}

static void assign_to_worker(struct acceptor *acceptor, int descriptor) {
	struct front_end *front = acceptor->front;
	const struct acceptor_hooks *hooks = acceptor->hooks;
	struct event_loop *loop =
		hooks->loop_of(hooks->context, acceptor->next_worker++ % front->settings->threads);
	if (hooks->note_connection != NULL)
		hooks->note_connection(hooks->context, descriptor);
	if (front->connection_count < front->connection_limit) {
		front->connection_count++;
		if (event_loop_add_connection(loop, descriptor))
			return;
		front->connection_count--;
	}
	reject(acceptor, descriptor);
}

// False if the process or the host has run out of something.
static bool accept_from(struct acceptor *acceptor, int listener) {
	for (size_t i = 0; i < ACCEPT_BATCH; i++) {
		int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (descriptor < 0)
			return errno != EMFILE && errno != ENFILE && errno != ENOBUFS &&
			       errno != ENOMEM;
		assign_to_worker(acceptor, descriptor);
	}
	return true;
}

static bool accept_from_all(struct acceptor *acceptor) {
	for (size_t i = 1; i < acceptor->count; i++) {
		if (acceptor->polled[i].revents == 0 ||
		    accept_from(acceptor, acceptor->polled[i].fd))
			continue;
		if (log_limit_allows(&acceptor->warnings))
			log_warning("cannot accept connections: %m; raise ulimit -n, or lower "
				    "--conn-limit");
		if (acceptor->front->accepting)
			COUNT(acceptor->counters, listen_disabled_num);
		return false;
	}
	return true;
}

static bool signal_says_stop(const struct acceptor *acceptor) {
	struct signalfd_siginfo signal;
	if (acceptor->polled[0].revents == 0 ||
	    read(acceptor->polled[0].fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	if (signal.ssi_signo == SIGHUP) {
		security_reload(acceptor->front->security);
		acceptor->hooks->reload(acceptor->hooks->context);
		return false;
	}
	if (acceptor->front->settings->verbosity > 0)
		log_info("stopping on SIG%s", sigabbrev_np((int)signal.ssi_signo));
	return true;
}

void acceptor_announce(const struct front_end *front, struct process *process) {
	const struct listeners *listeners = &front->listeners;
	for (size_t i = 0; i < listeners->count && front->settings->verbosity > 0; i++)
		log_info("serving %s",
			 socket_name_of(&listeners->sockets[i].address, listeners->sockets[i].type)
				 .text);
	listeners_keep(listeners);
	// memcached serves every address by default, so we say that we do not.
	if (serving_listens_by_default(front->settings))
		log_info("serving only this host, at " DEFAULT_LISTEN
			 "; for others, give -l ADDRESS or -l 0.0.0.0");
	security_announce(front->security);
	process_announce_ready(process);
}

void acceptor_run(struct front_end *front, const struct acceptor_hooks *hooks,
		  struct counters *counters, int signals) {
	struct acceptor acceptor = {
		.front = front,
		.hooks = hooks,
		.counters = counters,
		.count = 1,
		.polled[0] = {.fd = signals, .events = POLLIN},
	};
	for (size_t i = 0; i < front->listeners.count; i++)
		if (front->listeners.sockets[i].type == SOCK_STREAM)
			acceptor.polled[acceptor.count++] = (struct pollfd){
				.fd = front->listeners.sockets[i].descriptor, .events = POLLIN};
	while (!signal_says_stop(&acceptor)) {
		front->accepting = accept_from_all(&acceptor);
		if (front->accepting)
			poll(acceptor.polled, acceptor.count, -1);
		else
			poll(acceptor.polled, 1, RETRY_MS);
	}
	sd_notify(false, "STOPPING=1");
}
