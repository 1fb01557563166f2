// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/listing.h"

#include "cli/copy/progress.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <stdlib.h>

// For memcached's one crawler to be free, and for its hash table to finish growing.
#define PATIENCE_S 120
#define RETRY_MS 50
#define LINE_LIMIT_BYTES 2048

// Undoes the escapes %XX.
static bool decode_key(struct span text, struct entry *entry) {
	for (entry->key_length = 0; text.length > 0 && entry->key_length < sizeof(entry->key);) {
		bool is_escape = text.data[0] == '%';
		int byte = is_escape ? span_percent_byte(text) : (unsigned char)text.data[0];
		if (byte < 0)
			return false;
		entry->key[entry->key_length++] = (char)byte;
		text = span_skip(text, is_escape ? 3 : 1);
	}
	return text.length == 0;
}

// Releases differ in the other fields.
static bool parse_entry(struct span line, struct entry *entry) {
	uint64_t size_bytes = 0;
	bool is_valid = true;
	for (struct span value; is_valid && (value = span_take_word(&line)).length > 0;) {
		struct span name = span_take_until(&value, SPAN("="));
		if (span_equal(name, SPAN("key")))
			is_valid = decode_key(value, entry);
		else if (span_equal(name, SPAN("cas")))
			is_valid = span_to_unsigned(value, &entry->cas);
		else if (span_equal(name, SPAN("size")))
			is_valid = span_to_unsigned(value, &size_bytes);
	}
	entry->size_bytes = (uint32_t)MIN(size_bytes, UINT32_MAX);
	return is_valid && entry->key_length > 0;
}

static int refuse_listing(const struct peer *peer, struct span line, struct error *error) {
	return error_set(
		error, -ENOTSUP,
		"%s does not list its keys ('%.*s'); it must run without -X, and a memcached "
		"with -o no_lru_crawler needs the command 'lru_crawler enable'",
		peer->name, SPAN_FORMAT(line));
}

// A listing's lines end in a bare line feed, which remote_read_line() refuses.
static ssize_t receive(void *remote, char *bytes, size_t limit) {
	return remote_receive_some(remote, bytes, limit);
}

// Returns 1 for a key, and 0 at the end. -EBUSY if the listing is to be asked for again.
static int read_entry(const struct peer *peer, FILE *stream, struct entry *entry,
		      struct error *error) {
	char text[LINE_LIMIT_BYTES];
	struct span line;
	do {
		if (fgets(text, sizeof(text), stream) == NULL || feof(stream) || ferror(stream))
			return error_set(error, -ECONNRESET, "%s broke off the list of its keys",
					 peer->name);
		line = (struct span){text, strcspn(text, "\r\n")};
	} while (span_equal(line, SPAN("OK")));
	if (span_starts_with(line, SPAN("BUSY")) || span_starts_with(line, SPAN("ERROR locked")))
		return error_set(error, -EBUSY, "%s has been too busy to list its keys for %d s",
				 peer->name, PATIENCE_S);
	if (reply_line_is_error(line))
		return refuse_listing(peer, line, error);
	if (span_equal(line, SPAN("END")))
		return 0;
	*entry = (struct entry){0};
	return parse_entry(line, entry) ? 1 : remote_refuse_line(&peer->remote, line, error);
}

static int list_once(struct job *job, struct peer *peer, listing_visitor *visit,
		     struct key_list *list, struct progress *progress, struct error *error) {
	buffer_append(&peer->output, SPAN("lru_crawler metadump hash\r\n"));
	int status = peer_flush(peer, error);
	if (status < 0)
		return status;
	setsockopt(peer->remote.socket, SOL_SOCKET, SO_RCVTIMEO,
		   &(struct timeval){.tv_sec = PATIENCE_S}, sizeof(struct timeval));
	FILE *stream = fopencookie(&peer->remote, "r", (cookie_io_functions_t){.read = receive});
	if (stream == NULL)
		return out_of_memory(error);
	struct entry entry;
	while (status == 0 && (status = read_entry(peer, stream, &entry, error)) > 0) {
		status = visit(job, peer, &entry, list, error);
		progress_add(progress, 1);
	}
	fclose(stream);
	return status;
}

// A server that is busy says so before the first key.
static int list_peer(struct job *job, struct peer *peer, listing_visitor *visit,
		     struct key_list *list, struct progress *progress, struct error *error) {
	uint64_t deadline_ms = clock_steady_ms() + PATIENCE_S * 1000ULL;
	for (bool is_first = true;; is_first = false) {
		int status = list_once(job, peer, visit, list, progress, error);
		peer_disconnect(peer);
		if (status != -EBUSY || clock_steady_ms() >= deadline_ms)
			return status;
		if (is_first)
			log_info("waiting for %s, whose crawler is busy", peer->name);
		sleep_ms(RETRY_MS);
	}
}

int listing_read(struct job *job, struct side *side, listing_visitor *visit, struct key_list *list,
		 struct error *error) {
	struct progress progress = progress_begin(
		side == &job->source ? "listing the source" : "listing the target", 0);
	int status = 0;
	side_disconnect(&job->source);
	side_disconnect(&job->target);
	FOR_EACH_PEER (peer, side) {
		if (status == 0)
			status = list_peer(job, peer, visit, list, &progress, error);
	}
	progress_end(&progress);
	return status;
}
