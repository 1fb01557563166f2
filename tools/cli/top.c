// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane top`: the options, and the two ways to show one view after another.

#include "cli/top.h"

#include "cli/commands.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <curses.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

struct top {
	const char *server;
	double interval_s;
	bool once;
	bool json;
	json_t *sample; // the latest; NULL if there is none or it failed
	struct buffer text;
};

static const struct option_row option_rows[] = {
	REMOTE_SERVER_OPTION(struct top),
	{"interval", 'i', OPTION_REAL, offsetof(struct top, interval_s), "SECONDS", "1", 0, 3600,
	 "the time that each view covers, 0.1 at least"},
	{"once", 0, OPTION_FLAG, offsetof(struct top, once), .help = "print one view and exit"},
	{"json", 0, OPTION_FLAG, offsetof(struct top, json),
	 .help = "print each view as a line of JSON"},
};

static int interval_ms(const struct top *top) {
	return (int)(MAX(top->interval_s, 0.1) * 1000);
}

static int append_json(const char *bytes, size_t length, void *text) {
	buffer_append(text, (struct span){bytes, length});
	return 0;
}

// Takes a sample. If there was one before, the text becomes the view of what has happened since.
static int advance(struct top *top, struct error *error) {
	json_t *before = top->sample;
	int status = top_take_sample(top->server, &top->sample, error);
	buffer_truncate(&top->text, 0);
	if (status < 0) {
		json_decref(top->sample);
		top->sample = NULL;
	} else if (before != NULL) {
		json_t *view = top_make_view(before, top->sample);
		if (top->json)
			json_dump_callback(view, append_json, &top->text, JSON_REAL_PRECISION(6));
		else
			top_describe(top->server, view, &top->text);
		json_decref(view);
	}
	json_decref(before);
	return status;
}

static int print_views(struct top *top, struct error *error) {
	int status;
	do {
		poll(NULL, 0, interval_ms(top));
		status = advance(top, error);
		if (status < 0)
			return status;
		printf("%.*s%s", SPAN_FORMAT(buffer_span(&top->text)),
		       top->json || !top->once ? "\n" : "");
		status = output_finish(error);
	} while (status == 0 && !top->once);
	return status;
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

// Keeps the text on the screen for an interval. False if the user has had enough.
static bool show(const struct top *top, int *first) {
	uint64_t due_ms = clock_steady_ms() + (uint64_t)interval_ms(top);
	for (uint64_t now_ms; (now_ms = clock_steady_ms()) < due_ms;) {
		int hidden = draw(buffer_span(&top->text), *first);
		timeout((int)(due_ms - now_ms));
		int key = getch();
		// A terminal that has been hung up is no terminal any more.
		if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
			return false;
		if (key == KEY_DOWN || key == KEY_NPAGE)
			*first += MIN(key == KEY_DOWN ? 1 : LINES - 1, hidden);
		if (key == KEY_UP || key == KEY_PPAGE)
			*first -= MIN(key == KEY_UP ? 1 : LINES - 1, *first);
	}
	return true;
}

// A server that goes away is waited for: its restart is a good time to be watching.
static int show_views(struct top *top, struct error *error) {
	SCREEN *screen = newterm(NULL, stdout, stdin);
	if (screen == NULL)
		return error_set(error, -ENOTTY,
				 "cannot drive this terminal; set TERM, or give --once");
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	for (int first = 0; show(top, &first);) {
		if (advance(top, error) == 0)
			continue;
		buffer_append_escaped(&top->text, span_of(error->text));
		buffer_append(&top->text, SPAN("\nTrying again.\n"));
		first = 0;
	}
	endwin();
	delscreen(screen);
	return 0;
}

int top_main(int argc, char **argv) {
	static const struct option_table table = {
		"memlane top", NULL,
		"Show the load of each queue and core, then drops, hits, pools and hot keys.",
		option_rows, ARRAY_LENGTH(option_rows)};
	struct top top = {.text = buffer_growing(SIZE_MAX)};
	struct error error;
	options_set_defaults(&table, &top);
	int status = options_parse(&table, &top, argc, argv, &error);
	if (status >= 0)
		status = advance(&top, &error);
	bool on_screen = !top.once && !top.json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	if (status >= 0)
		status = on_screen ? show_views(&top, &error) : print_views(&top, &error);
	json_decref(top.sample);
	buffer_free(&top.text);
	if (status < 0)
		log_error("%s", error.text);
	return status < 0 ? EXIT_USAGE : EXIT_SUCCESS;
}
