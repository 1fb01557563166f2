// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/acceptor.h"

#include "server/reload.h"
#include "server/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

// While the process is out of descriptors a listener stays readable, and polling it would spin.
#define RETRY_MS 20
#define ACCEPT_BATCH 64

struct acceptor {
	struct server *server;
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
		log_warning("turning connections away at the limit; raise --conn-limit");
	send(descriptor, reply.data, reply.length, MSG_NOSIGNAL);
	close(descriptor);
}

static void assign_to_worker(struct acceptor *acceptor, int descriptor) {
	struct server *server = acceptor->server;
	struct worker *worker =
		&server->workers[acceptor->next_worker++ % server->settings->threads];
	outage_watch_add_connection(&server->outage_watch, descriptor);
	if (server->connection_count < server->connection_limit) {
		server->connection_count++;
		if (worker_add_connection(worker, descriptor))
			return;
		server->connection_count--;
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
		if (acceptor->server->accepting)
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
		reload_run(acceptor->server);
		return false;
	}
	if (acceptor->server->settings->verbosity > 0)
		log_info("stopping on SIG%s", sigabbrev_np((int)signal.ssi_signo));
	return true;
}

int acceptor_run(struct server *server, int signals, struct error *error) {
	// This thread reads no item. It joins the cache only to have counters.
	struct cache_worker *cache_worker = cache_worker_join(server->service.cache);
	if (cache_worker == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	struct acceptor acceptor = {
		.server = server,
		.counters = cache_worker_reader(cache_worker)->counters,
		.count = 1,
		.polled[0] = {.fd = signals, .events = POLLIN},
	};
	for (size_t i = 0; i < server->listeners.count; i++)
		if (server->listeners.sockets[i].type == SOCK_STREAM)
			acceptor.polled[acceptor.count++] = (struct pollfd){
				.fd = server->listeners.sockets[i].descriptor, .events = POLLIN};
	while (!signal_says_stop(&acceptor)) {
		server->accepting = accept_from_all(&acceptor);
		if (server->accepting)
			poll(acceptor.polled, acceptor.count, -1);
		else
			poll(acceptor.polled, 1, RETRY_MS);
	}
	cache_worker_leave(cache_worker);
	return 0;
}
