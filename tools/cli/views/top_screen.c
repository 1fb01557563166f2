// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/top_screen.h"

#include "common/base/clock.h"

#include <curses.h>
#include <errno.h>
#include <unistd.h>

int top_screen_open(struct top_screen *screen, struct error *error) {
	*screen = (struct top_screen){.terminal = newterm(NULL, stdout, stdin)};
	if (screen->terminal == NULL)
		return error_set(error, -ENOTTY,
				 "cannot drive this terminal; set TERM, or give --once");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	return 0;
}

void top_screen_close(struct top_screen *screen) {
	endwin();
	delscreen(screen->terminal);
}

// Draws the text from line `first` on. Returns how many of its lines lie below the screen.
static int draw(struct span text, int first) {
	int row = -first;
	erase();
	for (const char *end; text.length > 0 && (end = memchr(text.data, '\n', text.length));
	     row++) {
		int length = (int)(end - text.data);
		if (row >= 0 && row < LINES - 1)
			mvaddnstr(row, 0, text.data, MIN(length, COLS));
		text = span_skip(text, (size_t)length + 1);
	}
	int hidden = MAX(row - (LINES - 1), 0);
	attrset(A_REVERSE);
	mvaddstr(LINES - 1, 0, hidden > 0 || first > 0 ? " q quits, arrows scroll " : " q quits ");
	attrset(A_NORMAL);
	refresh();
	return hidden;
}

bool top_screen_show(struct top_screen *screen, struct span text, int duration_ms) {
	uint64_t due_ms = clock_steady_ms() + (uint64_t)duration_ms;
	for (uint64_t now_ms; (now_ms = clock_steady_ms()) < due_ms;) {
		int hidden = draw(text, screen->first_line);
		timeout((int)(due_ms - now_ms));
		int key = getch();
		// After a hang-up isatty() fails, and getch() would never block again.
		if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
			return false;
		if (key == KEY_DOWN || key == KEY_NPAGE)
			screen->first_line += MIN(key == KEY_DOWN ? 1 : LINES - 1, hidden);
		if (key == KEY_UP || key == KEY_PPAGE)
			screen->first_line -=
				MIN(key == KEY_UP ? 1 : LINES - 1, screen->first_line);
	}
	return true;
}
