// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/pipeline.h"

#include "common/store/bounds.h"

#include <errno.h>
#include <inttypes.h>

#define SEND_BYTES (256 * KIBIBYTE)

// The steps of one round trip. Writes go first: their replies are short, so the server never waits
// for us to read while we wait for it to read.
struct round {
	const struct step *writes[PIPELINE_DEPTH], *reads[PIPELINE_DEPTH];
	size_t write_count, read_count;
};

struct key {
	char text[KEY_LIMIT_BYTES];
};

int pipeline_open(struct pipeline *pipeline, const char *server, struct span prefix,
		  struct progress *progress, struct error *error) {
	*pipeline = (struct pipeline){
		.prefix = prefix,
		.depth = PIPELINE_DEPTH,
		.progress = progress,
		.request = buffer_growing(2 * VALUE_LIMIT_BYTES),
	};
	return remote_open(&pipeline->remote, server, REMOTE_TCP, error);
}

void pipeline_close(struct pipeline *pipeline) {
	remote_close(&pipeline->remote);
	buffer_free(&pipeline->request);
}

static bool is_read(enum action action) {
	return action == ACTION_READ || action == ACTION_LOOK_ASIDE;
}

static struct span spell_key(const struct pipeline *pipeline, const struct step *step,
			     struct key *key) {
	struct buffer text = buffer_fixed(key->text, sizeof(key->text));
	key_append(&text, pipeline->prefix, step->entry);
	return buffer_span(&text);
}

static void append_command(struct pipeline *pipeline, struct span verb, const struct step *step) {
	struct key storage;
	struct span key = spell_key(pipeline, step, &storage);
	struct buffer *request = &pipeline->request;
	buffer_append(request, verb);
	buffer_append(request, key);
	if (span_equal(verb, SPAN("set "))) {
		buffer_append(request, SPAN(" 0 "));
		buffer_append_unsigned(request, pipeline->ttl_s);
		buffer_append(request, SPAN(" "));
		buffer_append_unsigned(request, step->entry.value_bytes);
		buffer_append(request, SPAN("\r\n"));
		value_append(request, key, step->entry.value_bytes);
	}
	buffer_append(request, SPAN("\r\n"));
}

static int send_round(struct pipeline *pipeline, const struct round *round, struct error *error) {
	for (size_t i = 0; i < round->write_count; i++) {
		const struct step *step = round->writes[i];
		append_command(pipeline,
			       step->action == ACTION_DELETE ? SPAN("delete ") : SPAN("set "),
			       step);
		int status = pipeline->request.length < SEND_BYTES
				     ? 0
				     : remote_flush(&pipeline->remote, &pipeline->request, error);
		if (status < 0)
			return status;
	}
	for (size_t i = 0; i < round->read_count; i++)
		append_command(pipeline, SPAN("get "), round->reads[i]);
	return remote_flush(&pipeline->remote, &pipeline->request, error);
}

static int finish_write(struct pipeline *pipeline, const struct step *step, struct error *error) {
	bool deletes = step->action == ACTION_DELETE;
	++*(deletes ? &pipeline->tally.deletes : &pipeline->tally.writes);
	struct span line;
	int status = remote_read_line(&pipeline->remote, &line, error);
	if (status == -EREMOTEIO && span_starts_with(line, SPAN("SERVER_ERROR"))) {
		pipeline->tally.refused++;
		pipeline->refusal = *error;
		return 0;
	}
	if (status < 0 || span_equal(line, deletes ? SPAN("DELETED") : SPAN("STORED")) ||
	    (deletes && span_equal(line, SPAN("NOT_FOUND"))))
		return status;
	return remote_refuse_line(&pipeline->remote, line, error);
}

// Returns 1 for a hit and 0 for a miss.
static int finish_read(struct pipeline *pipeline, const struct step *step, struct error *error) {
	struct key storage;
	struct span key = spell_key(pipeline, step, &storage), value;
	int status = remote_read_value(&pipeline->remote, key, &value, error);
	pipeline->tally.reads++;
	if (status > 0 && value_matches(value, key)) {
		pipeline->tally.hits++;
		pipeline->tally.hit_bytes += key.length + value.length;
	} else if (status > 0) {
		pipeline->tally.wrong++;
	}
	return status;
}

// Adds the writes that the round's misses call for to `next`, if there is one.
static int run_round(struct pipeline *pipeline, const struct round *round, struct round *next,
		     struct error *error) {
	int status = send_round(pipeline, round, error);
	for (size_t i = 0; i < round->write_count && status >= 0; i++)
		status = finish_write(pipeline, round->writes[i], error);
	for (size_t i = 0; i < round->read_count && status >= 0; i++) {
		status = finish_read(pipeline, round->reads[i], error);
		if (status == 0 && next != NULL && round->reads[i]->action == ACTION_LOOK_ASIDE)
			next->writes[next->write_count++] = round->reads[i];
	}
	return MIN(status, 0);
}

// A repeated read waits for the second round, to come after the write that a miss leads to.
int pipeline_flush(struct pipeline *pipeline, struct error *error) {
	struct round first = {0}, second = {0};
	for (size_t i = 0; i < pipeline->step_count; i++) {
		const struct step *step = &pipeline->steps[i];
		struct round *round = step->repeats ? &second : &first;
		if (is_read(step->action))
			round->reads[round->read_count++] = step;
		else
			round->writes[round->write_count++] = step;
	}
	pipeline->step_count = 0;
	int status = run_round(pipeline, &first, &second, error);
	if (status == 0)
		status = run_round(pipeline, &second, NULL, error);
	const struct pipeline_tally *tally = &pipeline->tally;
	if (pipeline->progress != NULL)
		progress_show(pipeline->progress,
			      "%" PRIu64 " reads, %" PRIu64 " hits, %" PRIu64 " writes",
			      tally->reads, tally->hits, tally->writes);
	return status;
}

static const struct step *find_read(const struct pipeline *pipeline, uint64_t number) {
	for (size_t i = 0; i < pipeline->step_count; i++)
		if (pipeline->steps[i].entry.number == number && is_read(pipeline->steps[i].action))
			return &pipeline->steps[i];
	return NULL;
}

int pipeline_add(struct pipeline *pipeline, enum action action, struct entry entry,
		 struct error *error) {
	const struct step *read = find_read(pipeline, entry.number);
	if (pipeline->step_count >= pipeline->depth || (read != NULL && read->action != action)) {
		int status = pipeline_flush(pipeline, error);
		if (status < 0)
			return status;
		read = NULL;
	}
	pipeline->steps[pipeline->step_count++] = (struct step){action, entry, read != NULL};
	return 0;
}

int pipeline_sweep(struct pipeline *pipeline, enum action action, const struct dataset *dataset,
		   uint64_t first, uint64_t end, struct error *error) {
	int status = 0;
	for (uint64_t number = first; number < end && status == 0; number++)
		status = pipeline_add(pipeline, action, dataset_entry(dataset, number), error);
	return status < 0 ? status : pipeline_flush(pipeline, error);
}

int pipeline_read_stat(struct pipeline *pipeline, const char *name, uint64_t *number,
		       struct error *error) {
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
