// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The [client] section of the cluster file. settings.c says what each setting means.

#pragma once

#include "common/base/options.h"
#include "common/net/credentials.h"

#define WINDOW_LIMIT_KEYS 4096

enum overflow {
	OVERFLOW_REPORT,
	OVERFLOW_FLUSH,
};

enum replay_promise {
	REPLAYS_AUTO,
	REPLAYS_YES,
	REPLAYS_NO,
};

enum loss_handling {
	LOSS_REPORT,
	LOSS_TCP,
};

enum gutter_deletes {
	GUTTER_DELETES_ALWAYS,
	GUTTER_DELETES_AFTER_USE,
};

struct client_settings {
	const char *cluster;
	uint64_t timeout_ms;
	uint64_t udp_timeout_ms;
	uint64_t tcp_timeout_ms;
	uint64_t udp_keys;
	uint64_t udp_reply_bytes;
	uint64_t when_lost; // enum loss_handling
	bool window;
	uint64_t window_keys;
	uint64_t error_percent;
	uint64_t probe_interval_ms;
	uint64_t queue_keys;
	uint64_t when_queue_full; // enum overflow
	uint64_t replays_deletes; // enum replay_promise
	uint64_t spool_bytes;
	uint64_t rejoin_delay_ms;
	uint64_t gutter_deletes; // enum gutter_deletes
	uint64_t late_bytes;
	bool load_when_down;
	uint64_t fill_ttl_s;
	uint64_t lease_wait_ms;
	uint64_t lease_retry_ms;
	uint64_t local_bytes;
	uint64_t local_ttl_ms;
	struct credential_settings credentials;
	bool udp_in_clear;

	// No file sets these two. They are for `memlane get --server`, which inspects one server. A
	// get that was sent over UDP and not answered there fails, where it would be sent again
	// over TCP. Later gets may still take TCP, so the caller asks for one key at a time and
	// stops.
	bool udp_only;
	bool caller_checks_keys; // so that a key with control characters can be asked for
};

extern const struct option_table client_option_table;

// Applies "key=value". A value that is a text is kept by reference. It refuses `cluster`.
int client_settings_override(struct client_settings *settings, const char *text,
			     struct error *error);
