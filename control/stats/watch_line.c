// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/watch_line.h"

#include "stats/key_dump.h"
#include "stats/slab_ids.h"

#include <inttypes.h>

static void print_start(struct buffer *lines, uint64_t time_us, uint64_t id) {
	buffer_append_format(lines, "ts=%" PRIu64 ".%06" PRIu64 " gid=%" PRIu64 " type=",
			     time_us / 1000000, time_us % 1000000, id);
}

static void print_key(struct buffer *lines, const char *type, const struct key_sample *request) {
	buffer_append_format(lines, "%s key=", type);
	append_percent_encoded(lines, sample_key(request));
}

static void print_peer(struct buffer *lines, const struct peer *peer) {
	static const char *const transports[] = {
		[PEER_UNIX] = "local", [PEER_TCP] = "tcp", [PEER_UDP] = "udp"};
	buffer_append_format(lines, " rip=%s rport=%u transport=%s", peer_format_host(peer).text,
			     ntohs(peer->port), transports[peer->transport]);
}

static void print_read(struct buffer *lines, const struct watch_event *event, unsigned slab_id) {
	static const char *const statuses[] = {
		[KEY_HIT] = "found",
		[KEY_MISS] = "not_found",
		[KEY_FLUSHED] = "flushed",
		[KEY_EXPIRED] = "expired",
	};
	const struct key_sample *request = &event->request;
	print_key(lines, "item_get", request);
	buffer_append_format(lines, " status=%s clsid=%u cfd=%d size=%" PRIu32,
			     statuses[request->outcome], slab_id, request->peer.descriptor,
			     request->value_bytes);
	print_peer(lines, &request->peer);
	if (event->is_sampled)
		buffer_append_format(lines, " weight=%" PRIu32, request->weight);
}

static void print_store(struct buffer *lines, const struct watch_event *event, unsigned slab_id) {
	const struct key_sample *request = &event->request;
	print_key(lines, "item_store", request);
	buffer_append_format(lines,
			     " status=%s cmd=%s ttl=%" PRId64 " clsid=%u cfd=%d size=%" PRIu32,
			     event->status, event->command, event->ttl_s, slab_id,
			     request->peer.descriptor, request->value_bytes);
	print_peer(lines, &request->peer);
}

static void print_delete(struct buffer *lines, const struct watch_event *event, unsigned slab_id) {
	const struct key_sample *request = &event->request;
	if (request->key_bytes == 0) {
		buffer_append_format(lines, "flush_all delay=%" PRId64, event->ttl_s);
	} else if (event->kind == WATCH_DELETE_MISSES) {
		print_key(lines, "delete_miss", request);
		buffer_append_format(lines, " status=%s cmd=%s", event->status, event->command);
	} else {
		print_key(lines, "deleted", request);
		buffer_append_format(lines, " cmd=%s clsid=%u size=%" PRIu32, event->command,
				     slab_id, request->value_bytes);
	}
	buffer_append_format(lines, " cfd=%d", request->peer.descriptor);
	print_peer(lines, &request->peer);
}

static void print_eviction(struct buffer *lines, const struct watch_event *event,
			   unsigned slab_id) {
	print_key(lines, "eviction", &event->request);
	buffer_append_format(lines,
			     " fetch=%s ttl=%" PRId64 " la=%" PRIu32 " clsid=%u size=%" PRIu32,
			     event->was_fetched ? "yes" : "no", event->ttl_s, event->age_s, slab_id,
			     event->request.value_bytes);
}

static void print_connection(struct buffer *lines, const struct watch_event *event) {
	buffer_append(lines, event->status == NULL ? SPAN("conn_new") : SPAN("conn_close"));
	print_peer(lines, &event->request.peer);
	if (event->status != NULL)
		buffer_append_format(lines, " reason=%s", event->status);
	buffer_append_format(lines, " cfd=%d", event->request.peer.descriptor);
}

void watch_line_print(const struct watch_event *event, const struct cache *cache,
		      struct buffer *lines) {
	unsigned slab_id = slab_id_of(cache, event->request.class_number);
	print_start(lines, event->time_us, event->id);
	switch (event->kind) {
	case WATCH_FETCHERS:
		print_read(lines, event, slab_id);
		break;
	case WATCH_MUTATIONS:
		print_store(lines, event, slab_id);
		break;
	case WATCH_EVICTIONS:
		print_eviction(lines, event, slab_id);
		break;
	case WATCH_CONNEVENTS:
		print_connection(lines, event);
		break;
	default:
		print_delete(lines, event, slab_id);
		break;
	}
	buffer_append(lines, SPAN("\n"));
}

void watch_line_print_restart(struct buffer *lines) {
	print_start(lines, clock_read_ns(CLOCK_REALTIME) / 1000, 0);
	buffer_append(lines, SPAN("restart\n"));
}
