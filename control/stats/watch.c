// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/watch.h"

#include <errno.h>
#include <stdlib.h>

// About 5,000 events. A watcher has two of these.
#define QUEUE_BYTES (512 * KIBIBYTE)
// A watcher gets a turn this often, and sooner if its worker is awake and finds this much queued.
#define WAKE_MS 10
#define WAKE_BYTES (QUEUE_BYTES / 16)
// This many lines count as one request of its connection's turn.
#define STEP_LINES 16
#define PREFIX_WORD "prefix="

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

#define WATCH_WORD(enumerator, word) word,
static const char *const kind_words[] = {WATCH_KINDS(WATCH_WORD)};

void watch_init(struct watch *watch) {
	pthread_mutex_init(&watch->lock, NULL);
	for (size_t i = 0; i < WATCHER_LIMIT; i++)
		pthread_mutex_init(&watch->watchers[i].lock, NULL);
}

// An event with no key passes any prefix: a flush_all ends that prefix's keys too.
static bool watcher_wants(const struct watcher *watcher, const struct watch_event *event) {
	if (!(LOAD(watcher->kinds) & 1U << event->kind))
		return false;
	struct span key = sample_key(&event->request);
	size_t prefix_bytes = key.length > 0 ? LOAD(watcher->prefix_bytes) : 0;
	for (size_t i = 0; i < prefix_bytes; i++)
		if (i == key.length || key.data[i] != LOAD(watcher->prefix[i]))
			return false;
	return true;
}

// A queue is full once the longest event would not fit. So no short event gets in behind one that
// was skipped, and the line that tells of the loss stands where the loss was.
static bool is_full(const struct watcher *watcher) {
	return LOAD(watcher->queued_bytes) > QUEUE_BYTES - sizeof(struct watch_event);
}

// False if the queue is full.
static bool enqueue(struct watcher *watcher, const struct watch_event *event) {
	size_t bytes = WATCH_EVENT_HEADER_BYTES + event->request.key_bytes;
	pthread_mutex_lock(&watcher->lock);
	bool fits = !is_full(watcher);
	if (fits && watcher_wants(watcher, event)) {
		memcpy(watcher->queue + LOAD(watcher->queued_bytes), event, bytes);
		STORE(watcher->queued_bytes, LOAD(watcher->queued_bytes) + bytes);
	}
	pthread_mutex_unlock(&watcher->lock);
	return fits;
}

void watch_publish(struct watch *watch, struct watch_event *event) {
	if (!watch_wants(watch, event->kind))
		return;
	event->id = 0;
	for (size_t i = 0; i < WATCHER_LIMIT; i++) {
		struct watcher *watcher = &watch->watchers[i];
		if (!watcher_wants(watcher, event))
			continue;
		bool has_room = !is_full(watcher);
		if (has_room && event->id == 0) {
			event->id = ++watch->last_id;
			event->time_us = clock_read_ns(CLOCK_REALTIME) / 1000;
		}
		if (!has_room || !enqueue(watcher, event))
			atomic_fetch_add_explicit(&watcher->skipped, 1, memory_order_relaxed);
	}
}

void watch_publish_read(struct watch *watch, const struct key_sample *read, bool is_sampled) {
	if (watch_wants(watch, WATCH_FETCHERS))
		watch_publish(watch, &(struct watch_event){.kind = WATCH_FETCHERS,
							   .is_sampled = is_sampled,
							   .request = *read});
}

// A turn with nothing to print still shows that the connection is not idle.
int watch_wake(struct watch *watch, const struct cache_worker *worker,
	       void (*wake)(void *connection)) {
	if (LIKELY(LOAD(watch->kinds) == 0))
		return -1;
	int sleep_ms = -1;
	for (size_t i = 0; i < WATCHER_LIMIT; i++) {
		struct watcher *watcher = &watch->watchers[i];
		if (LOAD(watcher->worker) != worker)
			continue;
		sleep_ms = WAKE_MS;
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= watcher->wake_at_ms || LOAD(watcher->queued_bytes) >= WAKE_BYTES) {
			watcher->wake_at_ms = now_ms + WAKE_MS;
			wake(watcher->connection);
		}
	}
	return sleep_ms;
}

static bool parse_word(struct span word, struct watch_filter *filter) {
	for (size_t kind = 0; kind < WATCH_KIND_COUNT; kind++) {
		if (span_equal(word, span_of(kind_words[kind]))) {
			filter->kinds |= 1U << kind;
			return true;
		}
	}
	if (!span_starts_with(word, SPAN(PREFIX_WORD)) || filter->prefix.data != NULL)
		return false;
	filter->prefix = span_skip(word, strlen(PREFIX_WORD));
	return filter->prefix.length <= KEY_LIMIT_BYTES;
}

bool watch_filter_parse(struct span words, struct watch_filter *filter) {
	*filter = (struct watch_filter){0};
	for (struct span word; (word = span_take_word(&words)).length > 0;)
		if (!parse_word(word, filter))
			return false;
	if (filter->kinds == 0)
		filter->kinds = 1U << WATCH_FETCHERS;
	return true;
}

// The caller holds the watch's lock.
static void set_filter(struct watch *watch, struct watcher *watcher,
		       const struct watch_filter *filter) {
	pthread_mutex_lock(&watcher->lock);
	for (size_t i = 0; i < filter->prefix.length; i++)
		STORE(watcher->prefix[i], filter->prefix.data[i]);
	STORE(watcher->prefix_bytes, (uint8_t)filter->prefix.length);
	STORE(watcher->kinds, filter->kinds);
	STORE(watcher->queued_bytes, 0);
	STORE(watcher->skipped, 0);
	pthread_mutex_unlock(&watcher->lock);
	uint32_t kinds = 0;
	for (size_t i = 0; i < WATCHER_LIMIT; i++)
		kinds |= LOAD(watch->watchers[i].kinds);
	STORE(watch->kinds, kinds);
}

// The caller holds the watch's lock.
static int claim_watcher(struct watch *watch, struct watcher **claimed) {
	struct watcher *watcher = watch->watchers;
	while (LOAD(watcher->worker) != NULL)
		if (++watcher == watch->watchers + WATCHER_LIMIT)
			return -EMFILE;
	watcher->queue = malloc(2 * QUEUE_BYTES);
	if (watcher->queue == NULL)
		return -ENOMEM;
	watcher->batch = watcher->queue + QUEUE_BYTES;
	watcher->unprinted.length = 0;
	watcher->batch_skipped = 0;
	*claimed = watcher;
	return 0;
}

int watcher_open(struct watch *watch, const struct watch_filter *filter,
		 const struct cache_worker *worker, void *connection, struct watcher **opened) {
	pthread_mutex_lock(&watch->lock);
	int status = claim_watcher(watch, opened);
	if (status == 0) {
		(*opened)->connection = connection;
		STORE((*opened)->worker, worker);
		set_filter(watch, *opened, filter);
	}
	pthread_mutex_unlock(&watch->lock);
	return status;
}

void watcher_close(struct watch *watch, struct watcher *watcher) {
	pthread_mutex_lock(&watch->lock);
	set_filter(watch, watcher, &(struct watch_filter){0});
	free(MIN(watcher->queue, watcher->batch));
	STORE(watcher->worker, NULL);
	pthread_mutex_unlock(&watch->lock);
}

static void take_batch(struct watcher *watcher) {
	pthread_mutex_lock(&watcher->lock);
	char *emptied = watcher->batch;
	watcher->batch = watcher->queue;
	watcher->queue = emptied;
	watcher->unprinted = (struct span){watcher->batch, LOAD(watcher->queued_bytes)};
	STORE(watcher->queued_bytes, 0);
	watcher->batch_skipped = atomic_exchange(&watcher->skipped, 0);
	pthread_mutex_unlock(&watcher->lock);
}

static void print_event(struct watcher *watcher, const struct cache *cache, struct buffer *lines) {
	struct watch_event event;
	memcpy(&event, watcher->unprinted.data, WATCH_EVENT_HEADER_BYTES);
	struct span rest = span_skip(watcher->unprinted, WATCH_EVENT_HEADER_BYTES);
	memcpy(event.request.key, rest.data, event.request.key_bytes);
	watcher->unprinted = span_skip(rest, event.request.key_bytes);
	watch_line_print(&event, cache, lines);
}

bool watcher_print_some(struct watcher *watcher, const struct cache *cache, struct buffer *lines) {
	size_t start = lines->length;
	if (watcher->unprinted.length == 0)
		take_batch(watcher);
	for (size_t i = 0; i < STEP_LINES && watcher->unprinted.length > 0; i++)
		print_event(watcher, cache, lines);
	if (watcher->unprinted.length == 0 && watcher->batch_skipped > 0) {
		buffer_append(lines, SPAN("skipped="));
		buffer_append_unsigned(lines, watcher->batch_skipped);
		buffer_append(lines, SPAN("\n"));
	}
	return lines->length > start;
}

void watcher_print_command(const struct watcher *watcher, struct buffer *line) {
	buffer_append(line, SPAN("watch " PREFIX_WORD));
	for (size_t i = 0; i < LOAD(watcher->prefix_bytes); i++)
		buffer_append(line, (struct span){&(char){LOAD(watcher->prefix[i])}, 1});
	for (size_t kind = 0; kind < WATCH_KIND_COUNT; kind++)
		if (LOAD(watcher->kinds) & 1U << kind)
			buffer_append_format(line, " %s", kind_words[kind]);
	buffer_append(line, SPAN("\r\n"));
}
