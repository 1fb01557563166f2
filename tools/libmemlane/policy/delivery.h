// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A write's part for one server: its command, the retry past a router that fails, and the delete
// that is queued if the server misses it.

#pragma once

#include "libmemlane/policy/operation.h"

enum delivery_role {
	DELIVERY_DECIDES, // its value, number, CAS or reply is the result's
	DELIVERY_COUNTS, // its status is the result's, if none is worse
	// It only keeps another copy of the key from being stale, so it counts only if it is lost.
	DELIVERY_FOLLOWS,
};

struct delivery {
	struct command command;
	struct delivery *next;
	struct operation *operation;
	struct server *owner;
	struct server *next_hop; // the owner, or a router
	enum delivery_role role;
	enum memlane_source source; // what the owner is to this client
	bool has_stored; // it was a set or an add, and the owner has the value
	bool is_answered;
	bool is_missed; // the owner will get a delete in its place
	bool is_for_drained; // the owner has the key only for a cluster that is drained
	bool is_precaution; // a delete where the plan did not expect reads to go
};

// Whether the request may change the key's value, so that a server which misses it must get a
// delete later. A marker is excluded, since by then it may be another write's.
bool write_leaves_old_value(const struct operation *operation);

// Sends `planned`, which has its command, owner, role and source. Each server gets the first
// command that is planned for it, and no other, except that a set follows a precaution once a
// failure has turned the reads there. `router` may be NULL.
void delivery_start(struct operation *operation, struct delivery planned,
		    const struct endpoint *router);

bool delivery_was_missed(const struct operation *operation, const struct server *owner);

// For a delivery that has its answer: sends its owner a delete of the key.
void delivery_undo(struct delivery *delivery, uint32_t holdoff_s);
// The same with a get, which sets `replicas_differ` if it finds another value than was stored.
void delivery_read_back(struct delivery *delivery);
// The same with the flush that it was.
void delivery_flush_again(struct delivery *delivery);

// Takes one from the write's `outstanding`, and has the write go on if that was the last.
void write_count_answer(struct operation *operation);

// For a write whose batch has stopped waiting.
void deliveries_abandon(struct operation *operation);
void deliveries_free(struct operation *operation);

// Makes `status` the write's, if it is worse than any so far. True if so.
bool write_note_status(struct operation *operation, enum memlane_status status);
