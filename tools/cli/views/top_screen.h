// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The terminal of `memlane top`: a text that the user can scroll.

#pragma once

#include "common/base/error.h"
#include "common/base/span.h"

struct top_screen {
	void *terminal; // a SCREEN of curses, whose header has too many macros to include here
	int first_line; // of the text, at the top of the screen
};

int top_screen_open(struct top_screen *screen, struct error *error);
void top_screen_close(struct top_screen *screen);

// Keeps the text on the screen for a time. False if the user quits.
bool top_screen_show(struct top_screen *screen, struct span text, int duration_ms);
