// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/events.h"

#include "common/base/log.h"
#include "common/store/lookup.h"

#include <inttypes.h>

// So many flushes are logged in five seconds. A client may send any number.
#define FLUSH_LOG_LINES 10

static const char *const status_words[] = {
	[CACHE_OK] = "stored",
	[CACHE_NOT_FOUND] = "not_found",
	[CACHE_NOT_STORED] = "not_stored",
	[CACHE_EXISTS] = "exists",
	[CACHE_NOT_NUMERIC] = "not_stored",
	[CACHE_TOO_LARGE] = "too_large",
	[CACHE_NO_MEMORY] = "no_memory",
	[CACHE_REJECTED] = "not_stored",
};

static bool is_observed(const struct client_events *events, enum watch_kind kind) {
	return watch_wants(&events->stats->watch, kind) ||
	       UNLIKELY(detail_is_on(&events->stats->detail));
}

static struct peer peer_of_client(const void *context) {
	return ((const struct client_events *)context)->peer;
}

static void note_read(const void *context, const struct key_sample *read) {
	const struct client_events *events = context;
	detail_add(&events->stats->detail, read);
	watch_publish_read(&events->stats->watch, read, false);
}

void events_serve(const struct client_events *events) {
	struct reader_client client = {peer_of_client, .context = events};
	if (is_observed(events, WATCH_FETCHERS))
		client.on_read = note_read;
	reader_set_client(events->reader, client);
}

void events_end(const struct client_events *events) {
	if (events->reader->client.context == events)
		reader_set_client(events->reader, (struct reader_client){0});
}

// As memcached shows it, 0 is for ever. -1 is for a time that has passed.
static int64_t ttl_s_of(const struct client_events *events, uint32_t deadline_s) {
	if (deadline_s == DEADLINE_NEVER)
		return 0;
	return deadline_s > events->reader->now_s ? (int64_t)deadline_s - events->reader->now_s
						  : -1;
}

// Samples a set. False if nothing more is to be done, or else `event` has what all sets share.
static bool begin_set(const struct client_events *events, struct span key,
		      const struct cache_result *result, struct watch_event *event) {
	reader_note_request(events->reader, key, KEY_SET, NULL);
	if (LIKELY(!is_observed(events, WATCH_MUTATIONS)))
		return false;
	const struct item *item = result->status == CACHE_OK ? result->item : NULL;
	*event = (struct watch_event){
		.kind = WATCH_MUTATIONS,
		.status = status_words[result->status],
		.ttl_s = item != NULL ? ttl_s_of(events, item_deadline_s(item)) : 0,
	};
	reader_describe(events->reader, key, KEY_SET, item, &event->request);
	detail_add(&events->stats->detail, &event->request);
	return true;
}

void events_note_write(const struct client_events *events, const struct write_request *write,
		       const struct cache_result *result) {
	static const char *const commands[] = {
		[WRITE_SET] = "set",         [WRITE_ADD] = "add",
		[WRITE_REPLACE] = "replace", [WRITE_APPEND] = "append",
		[WRITE_PREPEND] = "prepend", [WRITE_LEASE_FILL] = "lease-set",
	};
	struct watch_event event;
	if (!begin_set(events, write->key, result, &event))
		return;
	bool is_cas = write->mode == WRITE_SET && write->compare_cas.given;
	event.command = is_cas ? "cas" : commands[write->mode];
	event.request.value_bytes = (uint32_t)write->value.length;
	if (write->mode != WRITE_APPEND && write->mode != WRITE_PREPEND)
		event.ttl_s = ttl_s_of(events, write->deadline_s);
	watch_publish(&events->stats->watch, &event);
}

void events_note_incr_decr(const struct client_events *events,
			   const struct incr_decr_request *change,
			   const struct cache_result *result) {
	struct watch_event event;
	if (!begin_set(events, change->key, result, &event))
		return;
	event.command = change->decrement ? "decr" : "incr";
	watch_publish(&events->stats->watch, &event);
}

// A touch with a time that has passed is one more way to delete a key.
void events_note_touch(const struct client_events *events, const struct fetch_request *fetch,
		       const struct cache_result *result) {
	bool found = result->status == CACHE_OK && !result->created;
	const struct item *item = found ? result->item : NULL;
	reader_note_request(events->reader, fetch->key, found ? KEY_HIT : KEY_MISS, item);
	if (!found || fetch->deadline_s.value > events->reader->now_s)
		return;
	struct watch_event event;
	reader_note_request(events->reader, fetch->key, KEY_DELETE, NULL);
	reader_describe(events->reader, fetch->key, KEY_DELETE, item, &event.request);
	events_end_delete(events, &event, "touch", CACHE_OK);
}

void events_begin_delete(const struct client_events *events, struct span key,
			 struct watch_event *event) {
	struct reader *reader = events->reader;
	reader_note_request(reader, key, KEY_DELETE, NULL);
	event->request.key_bytes = 0;
	if (is_observed(events, WATCH_DELETIONS) ||
	    watch_wants(&events->stats->watch, WATCH_DELETE_MISSES))
		reader_describe(reader, key, KEY_DELETE, lookup_of(reader, key).item,
				&event->request);
}

void events_end_delete(const struct client_events *events, struct watch_event *event,
		       const char *command, enum cache_status status) {
	if (LIKELY(event->request.key_bytes == 0))
		return;
	event->kind = status == CACHE_OK ? WATCH_DELETIONS : WATCH_DELETE_MISSES;
	event->command = command;
	event->status = status_words[status];
	detail_add(&events->stats->detail, &event->request);
	watch_publish(&events->stats->watch, event);
}

// Each command has its own, so that a run of flush_prefix cannot keep a flush_all out of the log.
struct flush_log {
	struct log_limit limits[FLUSH_LOG_LINES];
	_Atomic uint64_t unlogged; // writer: any worker
};

static void log_flush(struct flush_log *log, const char *command, const struct peer *peer,
		      struct span details) {
	if (!log_limits_allow(log->limits, FLUSH_LOG_LINES)) {
		log->unlogged++;
		return;
	}
	char storage[128];
	struct buffer more = buffer_fixed(storage, sizeof(storage));
	uint64_t earlier = atomic_exchange(&log->unlogged, 0);
	if (earlier > 0)
		buffer_append_format(&more, "; %" PRIu64 " before it came too fast to be logged",
				     earlier);
	log_info("%s from %s%.*s%.*s", command, peer_format(peer).text, SPAN_FORMAT(details),
		 SPAN_FORMAT(buffer_span(&more)));
}

void events_note_flush(const struct client_events *events, uint32_t deadline_s) {
	static struct flush_log log;
	struct watch_event event = {
		.kind = WATCH_DELETIONS,
		.ttl_s = MAX(ttl_s_of(events, deadline_s), 0),
		.request.peer = events->peer,
	};
	watch_publish(&events->stats->watch, &event);
	char storage[64];
	struct buffer details = buffer_fixed(storage, sizeof(storage));
	if (event.ttl_s > 0)
		buffer_append_format(&details, ", due in %" PRId64 " s", event.ttl_s);
	log_flush(&log, "flush_all", &events->peer, buffer_span(&details));
}

// The log escapes its lines too, but its format would end the prefix at a NUL.
void events_note_flush_prefix(const struct client_events *events, struct span prefix) {
	static struct flush_log log;
	char storage[5 * KEY_LIMIT_BYTES]; // an escaped byte takes four
	struct buffer details = buffer_fixed(storage, sizeof(storage));
	buffer_append(&details, SPAN(", for "));
	buffer_append_escaped(&details, prefix);
	log_flush(&log, "flush_prefix", &events->peer, buffer_span(&details));
}

static void note_connection(const struct client_events *events, const char *close_reason) {
	if (watch_wants(&events->stats->watch, WATCH_CONNEVENTS))
		watch_publish(&events->stats->watch,
			      &(struct watch_event){.kind = WATCH_CONNEVENTS,
						    .status = close_reason,
						    .request.peer = events->peer});
}

void events_note_connect(const struct client_events *events) {
	note_connection(events, NULL);
}

void events_note_disconnect(const struct client_events *events, enum close_reason reason) {
	static const char *const words[] = {
		[CLOSE_NORMAL] = "normal",
		[CLOSE_ERROR] = "error",
		[CLOSE_IDLE_TIMEOUT] = "idle_timeout",
	};
	note_connection(events, words[reason]);
}
