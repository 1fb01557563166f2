// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache's operations as every protocol runs them, with memcached's counters.

#pragma once

#include "protocol/state.h"

// A value that follows a request's line or head.
struct incoming_value {
	size_t offset;
	size_t length;
	size_t request_bytes;
	bool replaces; // the old value must go even if this one is refused
};

// False if the value is on its way, and the request is to be run again when it has come.
// Otherwise `status` is CACHE_OK and write->value is set, or the value is refused unread.
bool counted_receive(struct session *session, struct incoming_value value,
		     struct write_request *write, enum cache_status *status);

struct cache_result counted_write(struct session *session, const struct write_request *request);
struct cache_result counted_delete(struct session *session, const struct delete_request *request);
struct cache_result counted_count(struct session *session, const struct incr_decr_request *request);
struct cache_result counted_fetch(struct session *session, const struct fetch_request *request);
struct cache_result counted_touch(struct session *session, struct span key, uint32_t deadline_s);

// False if flushing is disabled.
bool counted_flush(struct session *session, int64_t exptime);

// What a storage command does, before any CAS is considered.
enum write_mode write_mode_of(enum command command);
