// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The main thread: accepts connections, deals them out to the workers and watches for signals.

#include "server/reload.h"
#include "server/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

// While the process is out of descriptors a listener stays readable, and polling it would spin.
#define RETRY_MS 20
#define ACCEPTS_PER_TURN 64

struct acceptor {
	struct server *server;
	struct counters *counters;
	size_t next_worker;
	struct log_limit warnings;
	size_t count;
	struct pollfd watched[1 + LISTENER_LIMIT]; // signals first
};

static void turn_away(struct acceptor *acceptor, int descriptor) {
	struct span reply = SPAN("ERROR Too many open connections\r\n");
	COUNT(acceptor->counters, rejected_connections);
	if (log_limit_allows(&acceptor->warnings))
		log_warning("turning connections away at the limit; raise --conn-limit");
	send(descriptor, reply.data, reply.length, MSG_NOSIGNAL);
	close(descriptor);
}

static void deal_out(struct acceptor *acceptor, int descriptor) {
	struct server *server = acceptor->server;
	struct worker *worker =
		&server->workers[acceptor->next_worker++ % server->settings->threads];
	address_watch_add_connection(&server->address_watch, descriptor);
	if (server->connection_count < server->connection_limit) {
		server->connection_count++;
		if (worker_deliver(worker, descriptor))
			return;
		server->connection_count--;
	}
	turn_away(acceptor, descriptor);
}

// False if the process or the host has run out of something.
static bool accept_from(struct acceptor *acceptor, int listener) {
	for (size_t i = 0; i < ACCEPTS_PER_TURN; i++) {
		int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (descriptor < 0)
			return errno != EMFILE && errno != ENFILE && errno != ENOBUFS &&
			       errno != ENOMEM;
		deal_out(acceptor, descriptor);
	}
	return true;
}

static bool accept_from_all(struct acceptor *acceptor) {
	for (size_t i = 1; i < acceptor->count; i++) {
		if (acceptor->watched[i].revents == 0 ||
		    accept_from(acceptor, acceptor->watched[i].fd))
			continue;
		if (log_limit_allows(&acceptor->warnings))
			log_warning("cannot accept connections: %m; raise ulimit -n, or lower "
				    "--conn-limit");
		if (acceptor->server->accepting)
			COUNT(acceptor->counters, listen_disabled_num);
		return false;
	}
	return true;
}

static bool signal_says_stop(const struct acceptor *acceptor) {
	struct signalfd_siginfo signal;
	if (acceptor->watched[0].revents == 0 ||
	    read(acceptor->watched[0].fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	if (signal.ssi_signo == SIGHUP) {
		reload_run(acceptor->server);
		return false;
	}
	if (acceptor->server->settings->verbosity > 0)
		log_info("stopping on SIG%s", sigabbrev_np((int)signal.ssi_signo));
	return true;
}

int acceptor_run(struct server *server, int signals, struct error *error) {
	struct cache_worker *cache_worker = cache_worker_join(server->service.cache);
	if (cache_worker == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	struct acceptor acceptor = {
		.server = server,
		.counters = cache_worker_reader(cache_worker)->counters,
		.count = 1,
		.watched[0] = {.fd = signals, .events = POLLIN},
	};
	for (size_t i = 0; i < server->listeners.count; i++)
		if (server->listeners.sockets[i].type == SOCK_STREAM)
			acceptor.watched[acceptor.count++] = (struct pollfd){
				.fd = server->listeners.sockets[i].descriptor, .events = POLLIN};
	while (!signal_says_stop(&acceptor)) {
		server->accepting = accept_from_all(&acceptor);
		if (server->accepting)
			poll(acceptor.watched, acceptor.count, -1);
		else
			poll(acceptor.watched, 1, RETRY_MS);
	}
	cache_worker_leave(cache_worker);
	return 0;
}
