// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One thread's means of answering UDP requests.

#pragma once

#include "server/server.h"

// The two are counted apart, so that the slow path cannot pass for the fast one.
enum request_origin {
	ORIGIN_SOCKET,
	ORIGIN_HANDOFF,
};

struct responder;

// Call it on the thread. NULL if memory is short.
struct responder *responder_create(const struct server_thread *thread, enum request_origin origin);
void responder_destroy(struct responder *responder);

// Answers one batch of the datagrams that are waiting.
void responder_serve_socket(struct responder *responder, const struct listener *listener);

// Answers one batch of an lcore's hand-offs. False if it had none.
bool responder_serve_lane(struct responder *responder, struct lane *lane);
