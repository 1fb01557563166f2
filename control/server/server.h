// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's threads share.
//
// The main thread accepts connections and deals them out to the workers, which also answer the UDP
// sockets. One more thread keeps the cache in order, another answers what lcores hand off, and
// a third serves the metrics.

#pragma once

#include "common/net/acl.h"
#include "common/net/metrics_endpoint.h"
#include "protocol/session.h"
#include "server/address_watch.h"
#include "server/budget.h"
#include "server/listeners.h"
#include "server/thread.h"

struct worker;

struct server {
	// These do not change once the threads run.
	struct listeners listeners;
	struct network_list udp_networks; // that the UDP sockets are on
	struct worker *workers; // one for each of the settings' threads
	struct event_base *monitor_events;
	struct metrics_endpoint metrics_endpoint;

	// Writer: the main thread, in a reload, while it holds the others.
	struct control_settings *settings;
	struct config reloaded_config; // has the texts of the settings that were reloaded
	struct service service;
	uint64_t connection_limit;
	struct udp_acl acl;

	struct server_thread maintenance;
	struct server_thread handoffs;
	struct server_thread monitor;
	struct budget budget;
	struct address_watch address_watch;
	_Atomic uint64_t connection_count; // writers: the main thread adds, workers take away
	_Atomic bool accepting; // writer: the main thread
	_Atomic bool reload_failed; // writer: the main thread
	_Atomic bool failed; // writer: any thread that cannot go on
};

// Serves until a signal says to stop.
int server_run(struct control_settings *settings, struct error *error);

// Passes the settings that can be reloaded to the parts that keep a copy.
void server_apply_settings(struct server *server);

// Each part's entry point.
int acceptor_run(struct server *server, int signals, struct error *error);
int maintenance_run(struct server_thread *thread);
int handoffs_run(struct server_thread *thread);
int monitor_open(struct server *server, struct error *error);
int monitor_run(struct server_thread *thread);
void monitor_close(struct server *server);
void facts_start_reports(struct server *server);
