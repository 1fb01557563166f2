// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define FRESH_START "flush the caches and remove the file to start afresh"

static const char *path_of(const struct ledger *ledger) {
	return ledger->dispatcher->settings->position_path;
}

int ledger_open(struct ledger *ledger, struct dispatcher *dispatcher, struct error *error) {
	ledger->dispatcher = dispatcher;
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s.lock", path_of(ledger));
	ledger->lock_descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
	if (ledger->lock_descriptor < 0)
		return error_set(error, -errno, "cannot create %s: %s; check position", path,
				 strerror(errno));
	if (flock(ledger->lock_descriptor, LOCK_EX | LOCK_NB) < 0)
		return error_set(error, -EBUSY,
				 "another memlane-sync is using %s; stop it, or change position",
				 path_of(ledger));
	return 0;
}

void ledger_close(struct ledger *ledger) {
	if (ledger->lock_descriptor > 0)
		close(ledger->lock_descriptor);
	free(ledger->written);
}

void ledger_begin_at(struct ledger *ledger, const struct position *position) {
	struct dispatcher *dispatcher = ledger->dispatcher;
	dispatcher_advance(dispatcher, position);
	for (size_t i = 0; i < dispatcher->count; i++)
		destination_checkpoint(&dispatcher->destinations[i], dispatcher);
}

// Offsets mean nothing in another topic.
static const char *topic_of(const struct sync_settings *settings) {
	return settings->source == SOURCE_KAFKA ? settings->kafka.topic : NULL;
}

static bool read_server(struct dispatcher *dispatcher, json_t *entry) {
	const char *name, *text;
	int owes_flush;
	struct position position;
	if (json_unpack(entry, "{s:s, s:s, s:b}", "name", &name, "position", &text, "owes_flush",
			&owes_flush) < 0 ||
	    !position_parse(&position, dispatcher->settings->source, span_of(text)))
		return false;
	for (size_t i = 0; i < dispatcher->count; i++) {
		struct destination *destination = &dispatcher->destinations[i];
		if (strcmp(destination->server->name, name) != 0)
			continue;
		position_copy(&destination->ahead, &position);
		destination->owes_flush = owes_flush && !destination->server->is_router;
		destination->lacks_rows = false;
	}
	return true;
}

static bool read_body(struct ledger *ledger, json_t *root) {
	const struct sync_settings *settings = ledger->dispatcher->settings;
	json_t *servers, *scans;
	const char *resume;
	struct position position;
	if (json_unpack(root, "{s:s, s:o, s:o}", "resume", &resume, "servers", &servers, "scans",
			&scans) < 0 ||
	    !json_is_array(servers) ||
	    !position_parse(&position, settings->source, span_of(resume)))
		return false;
	// A server that the file does not list is new, and no scan has filled it.
	for (size_t i = 0; i < ledger->dispatcher->count; i++)
		ledger->dispatcher->destinations[i].lacks_rows = true;
	for (size_t i = 0; i < json_array_size(servers); i++)
		if (!read_server(ledger->dispatcher, json_array_get(servers, i)))
			return false;
	for (size_t i = 0; i < settings->rule_count && !settings->force_bootstrap; i++)
		ledger->scans[i].started_s = (uint64_t)json_integer_value(
			json_object_get(scans, settings->rules[i]->name));
	ledger_begin_at(ledger, &position);
	return true;
}

static int read_root(struct ledger *ledger, json_t *root, struct error *error) {
	const struct sync_settings *settings = ledger->dispatcher->settings;
	json_int_t format = json_integer_value(json_object_get(root, "format"));
	const char *source = "", *topic = "";
	if (format > LEDGER_FORMAT)
		return error_set(error, -EINVAL,
				 "%s has format %lld, from a later release; run that release, "
				 "or " FRESH_START,
				 path_of(ledger), format);
	bool is_ours = format > 0 &&
		       json_unpack(root, "{s:s, s?s}", "source", &source, "topic", &topic) == 0;
	if (is_ours && (strcmp(source, source_name(settings->source)) != 0 ||
			(topic_of(settings) != NULL && strcmp(topic, topic_of(settings)) != 0)))
		return error_set(error, -EINVAL,
				 "%s belongs to another source (%s %s); give each its own position",
				 path_of(ledger), source, topic);
	if (!is_ours || !read_body(ledger, root))
		return error_set(error, -EINVAL,
				 "%s is not a position file; restore it, or " FRESH_START,
				 path_of(ledger));
	return 0;
}

int ledger_load(struct ledger *ledger, struct error *error) {
	if (access(path_of(ledger), F_OK) < 0 && errno == ENOENT) {
		log_info("there is no %s, so this is a first run: what is stale now may stay so",
			 path_of(ledger));
		return -ENOENT;
	}
	json_error_t fault;
	json_t *root = json_load_file(path_of(ledger), JSON_REJECT_DUPLICATES, &fault);
	if (root == NULL)
		return error_set(error, -EINVAL, "cannot read %s: %s; restore it, or " FRESH_START,
				 path_of(ledger), fault.text);
	int status = read_root(ledger, root, error);
	json_decref(root);
	return status;
}

static json_t *position_json(const struct position *position, enum source_kind kind) {
	char storage[POSITION_TEXT_BYTES];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	position_format(position, kind, &text);
	return json_stringn(storage, text.length);
}

// What a server had before this run still counts while the log is read again for another.
static json_t *server_json(const struct destination *destination, enum source_kind kind) {
	struct position position;
	position_copy(&position, &destination->reached.position);
	for (size_t i = 0; i < destination->ahead.count; i++)
		position_advance(&position, destination->ahead.marks[i]);
	return json_pack("{s:s, s:o, s:b}", "name", destination->server->name, "position",
			 position_json(&position, kind), "owes_flush", destination->owes_flush);
}

// Needs the lock. NULL if memory is short.
static json_t *describe(const struct ledger *ledger, struct position *resume) {
	struct dispatcher *dispatcher = ledger->dispatcher;
	const struct sync_settings *settings = dispatcher->settings;
	json_t *servers = json_array(), *scans = json_object();
	const struct checkpoint *oldest = &dispatcher->destinations[0].reached;
	bool rows_are_lacking = false;
	for (size_t i = 0; i < dispatcher->count; i++) {
		struct destination *destination = &dispatcher->destinations[i];
		destination_checkpoint(destination, dispatcher);
		if (destination->reached.ordinal < oldest->ordinal)
			oldest = &destination->reached;
		rows_are_lacking |= destination->lacks_rows;
		if (json_array_append_new(servers, server_json(destination, settings->source)) <
		    0) {
			json_decref(servers);
			servers = NULL;
		}
	}
	for (size_t i = 0; i < settings->rule_count && !rows_are_lacking; i++)
		if (ledger->scans[i].started_s != 0 &&
		    ledger->scans[i].epoch == dispatcher->scan_epoch)
			json_object_set_new(scans, settings->rules[i]->name,
					    json_integer((json_int_t)ledger->scans[i].started_s));
	position_copy(resume, &oldest->position);
	return json_pack("{s:i, s:s, s:s*, s:o, s:o, s:o}", "format", LEDGER_FORMAT, "source",
			 source_name(settings->source), "topic", topic_of(settings), "resume",
			 position_json(resume, settings->source), "servers", servers, "scans",
			 scans);
}

static bool sync_directory_of(const char *path) {
	char copy[PATH_MAX];
	snprintf(copy, sizeof(copy), "%s", path);
	int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool synced = directory >= 0 && fsync(directory) == 0;
	if (directory >= 0)
		close(directory);
	return synced;
}

static bool replace_file(const char *path, const char *text) {
	char draft[PATH_MAX];
	snprintf(draft, sizeof(draft), "%s.new", path);
	FILE *file = fopen(draft, "we");
	if (file == NULL)
		return false;
	bool written =
		fprintf(file, "%s\n", text) > 0 && fflush(file) == 0 && fsync(fileno(file)) == 0;
	return fclose(file) == 0 && written && rename(draft, path) == 0 && sync_directory_of(path);
}

int ledger_save(struct ledger *ledger, struct error *error) {
	struct dispatcher *dispatcher = ledger->dispatcher;
	struct position resume;
	pthread_mutex_lock(&dispatcher->lock);
	json_t *root = describe(ledger, &resume);
	pthread_mutex_unlock(&dispatcher->lock);
	char *text = json_dumps(root, JSON_INDENT(2));
	json_decref(root);
	bool is_saved = text != NULL && ((ledger->written && strcmp(text, ledger->written) == 0) ||
					 replace_file(path_of(ledger), text));
	if (!is_saved) {
		error_describe(error, "cannot save %s: %s; check its disk", path_of(ledger),
			       strerror(errno));
		free(text);
		return -EIO;
	}
	free(ledger->written);
	ledger->written = text;
	pthread_mutex_lock(&dispatcher->lock);
	position_copy(&dispatcher->saved, &resume);
	pthread_mutex_unlock(&dispatcher->lock);
	return 0;
}
