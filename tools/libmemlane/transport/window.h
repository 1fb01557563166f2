// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How many keys may be outstanding over UDP, to all servers together. Replies that arrive at once
// overflow a switch or the socket, so the window grows slowly and is halved on loss.

#pragma once

#include "common/base/macros.h"

#include <stdbool.h>
#include <stdint.h>

#define WINDOW_FIRST_KEYS 64
#define WINDOW_LEAST_KEYS 8
// For each window's worth of answers.
#define WINDOW_GROWTH_KEYS 2

struct window {
	bool adapts;
	uint64_t limit, size, outstanding;
	uint64_t answered; // since it last grew
	bool was_full; // since it last grew
	uint64_t shrinks;
};

static inline struct window window_make(bool adapts, uint64_t limit) {
	return (struct window){adapts, limit,
			       .size = adapts ? MIN(WINDOW_FIRST_KEYS, limit) : limit};
}

static inline bool window_admits(struct window *window, uint64_t keys) {
	bool fits = window->outstanding + keys <= window->size;
	window->was_full |= !fits;
	return fits;
}

// A window that nobody fills has proved nothing, and does not grow.
static inline void window_note_answer(struct window *window, uint64_t keys) {
	window->answered += window->was_full ? keys : 0;
	if (window->answered < window->size)
		return;
	window->size = MIN(window->size + WINDOW_GROWTH_KEYS, window->limit);
	window->answered = 0;
	window->was_full = false;
}

// `shrinks` is the count as the request left: one burst of losses halves the window once.
static inline void window_note_loss(struct window *window, uint64_t shrinks) {
	if (!window->adapts || shrinks != window->shrinks)
		return;
	window->size = MAX(window->size / 2, MIN(WINDOW_LEAST_KEYS, window->limit));
	window->answered = 0;
	window->shrinks++;
}
