// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's threads share, and what each of them has in common.
//
// The main thread starts and stops the others (main.c), accepts connections and
// reloads the settings (reload.c). Workers serve the connections and the UDP sockets (worker.c).
// One more thread each does the cache's periodic work (maintenance.c), answers the lcores'
// hand-offs (udp_socket.c) and serves HTTP (monitoring.c).
//
// Settings are read on the path of every request, so they are plain fields. Each thread holds its
// own work_lock except while it sleeps, and a reload or a resize takes all of those locks before
// it changes anything. A work_lock is taken while offline, and before any other lock but
// change_lock.

#pragma once

#include "common/config/control_settings.h"
#include "common/net/acl.h"
#include "common/server/front_end.h"
#include "common/server/work_lock.h"
#include "protocol/session.h"
#include "server/outage.h"

// Any thread but the main one. It is a worker of the cache, and so an RCU reader, while it runs.
struct server_thread {
	// Writer: the main thread.
	struct server *server;
	// Returns 0 once `stopping` is set, or a negative errno if it cannot go on.
	int (*run)(struct server_thread *thread);
	pthread_t id;
	bool started;
	_Atomic uint32_t stopping; // a futex

	// Writer: the thread itself.
	struct cache_worker *cache_worker;
	struct counters *counters;
	struct work_lock work_lock;
};

struct server {
	struct front_end front; // first, so that its copied_bytes() finds the rest

	// These do not change once the threads run.
	struct network_list udp_networks; // that the UDP sockets are on
	int config_copy; // for last_good_started()
	struct worker *workers; // one for each of the settings' threads
	struct server_thread *maintenance;
	struct server_thread *handoffs;
	struct server_thread *monitoring;
	struct cache_worker *main_worker; // the main thread's, while it accepts connections

	// Writer: the main thread, in a reload, while the others are paused.
	struct control_settings *settings;
	struct config reloaded_config; // owns the texts of the settings that were reloaded
	struct service service;
	struct udp_acl acl;
	struct option_names pending; // the reloaded settings that wait for a restart

	pthread_mutex_t change_lock; // its holder may pause the other threads

	struct outage_watch outage_watch;
	_Atomic bool failed; // writer: any thread that cannot go on
};

// Passes the settings that can be reloaded to the parts that keep a copy.
void server_apply_settings(struct server *server);

// These are for the main thread. A thread that was never started can be paused and joined too.
struct server_thread thread_of(struct server *server, int (*run)(struct server_thread *thread));
int thread_start(struct server_thread *thread, const char *name, struct error *error);
void thread_join(struct server_thread *thread);

// A thread ends its work before it sleeps, and begins again afterwards. A busy thread does both
// after each batch too, or a reload would wait for ever. It is offline and has no other lock.
void thread_end_work(struct server_thread *thread);
void thread_begin_work(struct server_thread *thread);

// For assertions: whether the caller is the main thread, or is this thread with its work_lock.
bool thread_is_main(void);
bool thread_is_working(const struct server_thread *thread);
