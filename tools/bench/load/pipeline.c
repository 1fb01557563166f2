// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A batch takes up to two round trips. The second carries the writes that follow look-aside misses,
// and then the reads that must see those writes.

#include "bench/load/pipeline.h"

#include "common/base/assertions.h"

#include <errno.h>
#include <inttypes.h>

#define SEND_BYTES (256 * KIBIBYTE)

// Writes are sent first, because their requests are long and their replies short. With reads first,
// we could block sending values while the server blocks sending us values, and neither would read.
struct round_trip {
	const struct operation *writes[PIPELINE_DEPTH], *reads[PIPELINE_DEPTH];
	size_t write_count, read_count;
};

int pipeline_open(struct pipeline *pipeline, const char *server,
		  const struct credential_settings *credentials, struct span prefix,
		  struct progress *progress, struct error *error) {
	*pipeline = (struct pipeline){
		.prefix = prefix,
		.depth = PIPELINE_DEPTH,
		.progress = progress,
		.request = buffer_growing(2 * VALUE_LIMIT_BYTES),
	};
	return credentials != NULL ? remote_open_as(&pipeline->remote, server, credentials, error)
				   : remote_open(&pipeline->remote, server, REMOTE_TCP, error);
}

void pipeline_close(struct pipeline *pipeline) {
	remote_close(&pipeline->remote);
	buffer_free(&pipeline->request);
}

static bool is_read(enum action action) {
	return action == ACTION_READ || action == ACTION_LOOK_ASIDE;
}

static void append_command(struct pipeline *pipeline, struct span verb, struct entry entry) {
	char storage[KEY_LIMIT_BYTES];
	struct span key = key_write(storage, pipeline->prefix, entry);
	struct buffer *request = &pipeline->request;
	buffer_append(request, verb);
	buffer_append(request, key);
	if (span_equal(verb, SPAN("set "))) {
		buffer_append(request, SPAN(" 0 "));
		buffer_append_unsigned(request, pipeline->ttl_s);
		buffer_append(request, SPAN(" "));
		buffer_append_unsigned(request, entry.value_bytes);
		buffer_append(request, SPAN("\r\n"));
		value_append(request, key, entry.value_bytes);
	}
	buffer_append(request, SPAN("\r\n"));
}

static int send_requests(struct pipeline *pipeline, const struct round_trip *trip,
			 struct error *error) {
	int status = 0;
	for (size_t i = 0; i < trip->write_count && status == 0; i++) {
		bool deletes = trip->writes[i]->action == ACTION_DELETE;
		append_command(pipeline, deletes ? SPAN("delete ") : SPAN("set "),
			       trip->writes[i]->entry);
		if (pipeline->request.length >= SEND_BYTES)
			status = remote_flush(&pipeline->remote, &pipeline->request, error);
	}
	for (size_t i = 0; i < trip->read_count; i++)
		append_command(pipeline, SPAN("get "), trip->reads[i]->entry);
	return status < 0 ? status : remote_flush(&pipeline->remote, &pipeline->request, error);
}

// Compares the line with the expected text in place of parsing it. That is stricter, since the
// parser also takes meta's replies, and quicker, which `bench set` needs to stay ahead of a server.
static int finish_write(struct pipeline *pipeline, enum action action, struct error *error) {
	bool deletes = action == ACTION_DELETE;
	++*(deletes ? &pipeline->counts.deletes : &pipeline->counts.writes);
	struct span line;
	int status = remote_read_line(&pipeline->remote, &line, error);
	if (status == -EREMOTEIO && span_starts_with(line, SPAN("SERVER_ERROR"))) {
		pipeline->counts.refused++;
		pipeline->refusal = *error;
		return 0;
	}
	if (status < 0 || span_equal(line, deletes ? SPAN("DELETED") : SPAN("STORED")) ||
	    (deletes && span_equal(line, SPAN("NOT_FOUND"))))
		return status;
	return remote_refuse_line(&pipeline->remote, line, error);
}

// Returns 1 for a hit and 0 for a miss.
static int finish_read(struct pipeline *pipeline, struct entry entry, struct error *error) {
	char storage[KEY_LIMIT_BYTES];
	struct span key = key_write(storage, pipeline->prefix, entry), value;
	int status = remote_read_value(&pipeline->remote, key, &value, error);
	pipeline->counts.reads++;
	if (status > 0 && value_matches(value, key)) {
		pipeline->counts.hits++;
		pipeline->counts.hit_bytes += key.length + value.length;
	} else if (status > 0) {
		pipeline->counts.wrong++;
	}
	return status;
}

// Adds a write for each look-aside miss to `next`, if that is not NULL.
static int run_round_trip(struct pipeline *pipeline, const struct round_trip *trip,
			  struct round_trip *next, struct error *error) {
	int status = send_requests(pipeline, trip, error);
	for (size_t i = 0; i < trip->write_count && status >= 0; i++)
		status = finish_write(pipeline, trip->writes[i]->action, error);
	for (size_t i = 0; i < trip->read_count && status >= 0; i++) {
		status = finish_read(pipeline, trip->reads[i]->entry, error);
		if (status == 0 && next != NULL && trip->reads[i]->action == ACTION_LOOK_ASIDE)
			next->writes[next->write_count++] = trip->reads[i];
	}
	return MIN(status, 0);
}

int pipeline_flush(struct pipeline *pipeline, struct error *error) {
	struct round_trip first = {0}, second = {0};
	for (size_t i = 0; i < pipeline->batch_length; i++) {
		const struct operation *operation = &pipeline->batch[i];
		struct round_trip *trip = operation->repeats ? &second : &first;
		if (is_read(operation->action))
			trip->reads[trip->read_count++] = operation;
		else
			trip->writes[trip->write_count++] = operation;
	}
	pipeline->batch_length = 0;
	int status = run_round_trip(pipeline, &first, &second, error);
	if (status == 0)
		status = run_round_trip(pipeline, &second, NULL, error);
	const struct pipeline_counts *counts = &pipeline->counts;
	if (pipeline->progress != NULL)
		progress_show(pipeline->progress,
			      "%" PRIu64 " reads, %" PRIu64 " hits, %" PRIu64 " writes",
			      counts->reads, counts->hits, counts->writes);
	return status;
}

static const struct operation *find_read(const struct pipeline *pipeline, uint64_t number) {
	for (size_t i = 0; i < pipeline->batch_length; i++)
		if (pipeline->batch[i].entry.number == number && is_read(pipeline->batch[i].action))
			return &pipeline->batch[i];
	return NULL;
}

// Another action on a key that the batch reads starts a new batch, or it could overtake that read.
int pipeline_add(struct pipeline *pipeline, enum action action, struct entry entry,
		 struct error *error) {
	const struct operation *read = find_read(pipeline, entry.number);
	if (pipeline->batch_length >= pipeline->depth || (read != NULL && read->action != action)) {
		int status = pipeline_flush(pipeline, error);
		if (status < 0)
			return status;
		read = NULL;
	}
	pipeline->batch[pipeline->batch_length++] = (struct operation){action, entry, read != NULL};
	return 0;
}

int pipeline_run_range(struct pipeline *pipeline, enum action action, const struct dataset *dataset,
		       uint64_t first, uint64_t end, struct error *error) {
	int status = 0;
	for (uint64_t number = first; number < end && status == 0; number++)
		status = pipeline_add(pipeline, action, dataset_entry(dataset, number), error);
	return status < 0 ? status : pipeline_flush(pipeline, error);
}

int pipeline_read_stat(struct pipeline *pipeline, const char *name, uint64_t *number,
		       struct error *error) {
	ASSERT(pipeline->batch_length == 0);
	int status = remote_send(&pipeline->remote, SPAN("stats\r\n"), error);
	if (status < 0)
		return status;
	bool found = false;
	struct span stat, value;
	while ((status = remote_read_stat(&pipeline->remote, &stat, &value, error)) > 0)
		if (span_equal(stat, span_of(name)))
			found = span_to_unsigned(value, number);
	if (status == 0 && !found)
		return error_set(error, -EPROTO, "%s reports no %s; name a server, not a proxy",
				 pipeline->remote.server, name);
	return status;
}
