// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/checkpoint.h"

#include "common/base/assertions.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>

#define FORMAT 1
#define FRESH_START "flush the caches and remove the file to start afresh"

static bool read_server(struct queues *queues, json_t *entry) {
	const char *name, *text;
	int owes_flush;
	struct position position;
	if (json_unpack(entry, "{s:s, s:s, s:b}", "name", &name, "position", &text, "owes_flush",
			&owes_flush) < 0 ||
	    !position_parse(&position, queues->settings->source, span_of(text)))
		return false;
	for (struct server_queue *queue = queues->each; queue < queues->each + queues->count;
	     queue++) {
		if (strcmp(queue->server->name, name) != 0)
			continue;
		position_copy(&queue->skip_until, &position);
		queue->owes_flush = false;
		queue->needs_scan = false;
		if (owes_flush)
			queue_replace_with_flush(queue);
	}
	return true;
}

static bool read_mark(struct log_mark *mark, const json_t *member) {
	struct span text = span_of(json_is_string(member) ? json_string_value(member) : "");
	for (size_t i = 0; i < ARRAY_LENGTH(mark->numbers) && member != NULL; i++)
		if (!span_to_unsigned(span_take_word(&text), &mark->numbers[i]))
			return false;
	return true;
}

// NULL for an index that no rule has.
static const char *table_name(const struct sync_settings *settings, size_t index) {
	if (index == ALL_KEYS)
		return "all";
	return index < settings->rule_count ? settings->rules[index]->name : NULL;
}

static void read_tables(struct queues *queues, const json_t *tables) {
	for (size_t i = 0; i <= ALL_KEYS; i++) {
		const char *name = table_name(queues->settings, i);
		if (name != NULL)
			queues->queued.tables.of[i] =
				(uint64_t)json_integer_value(json_object_get(tables, name));
	}
}

static bool read_furthest(struct queues *queues, json_t *member) {
	const char *text;
	json_t *mark;
	queues->is_behind_earlier_run = member != NULL;
	return member == NULL ||
	       (json_unpack(member, "{s:s, s:o}", "position", &text, "mark", &mark) == 0 &&
		position_parse(&queues->furthest.position, queues->settings->source,
			       span_of(text)) &&
		read_mark(&queues->furthest.mark, mark));
}

static bool read_positions(struct checkpoint *checkpoint, json_t *root) {
	struct queues *queues = checkpoint->queues;
	const struct sync_settings *settings = queues->settings;
	json_t *servers, *scans;
	const char *resume;
	struct log_place place = {0};
	if (json_unpack(root, "{s:s, s:o, s:o}", "resume", &resume, "servers", &servers, "scans",
			&scans) < 0 ||
	    !json_is_array(servers) ||
	    !position_parse(&place.position, settings->source, span_of(resume)) ||
	    !read_mark(&place.mark, json_object_get(root, "mark")))
		return false;
	// A server that the file does not list is new, or has been away from the cluster file. No
	// scan has filled it, and whatever it holds has missed its deletes.
	for (struct server_queue *queue = queues->each; queue < queues->each + queues->count;
	     queue++) {
		queue->needs_scan = true;
		queue->owes_flush = settings->on_loss == ON_LOSS_FLUSH && !queue->server->is_router;
	}
	for (size_t i = 0; i < json_array_size(servers); i++)
		if (!read_server(queues, json_array_get(servers, i)))
			return false;
	for (size_t i = 0; i < settings->rule_count && !settings->force_bootstrap; i++)
		checkpoint->scans[i].started_s = (uint64_t)json_integer_value(
			json_object_get(scans, settings->rules[i]->name));
	read_tables(queues, json_object_get(root, "tables"));
	queues_advance(queues, &place);
	return read_furthest(queues, json_object_get(root, "furthest"));
}

static int read_root(struct checkpoint *checkpoint, json_t *root, struct error *error) {
	const struct sync_settings *settings = checkpoint->queues->settings;
	json_int_t format = json_integer_value(json_object_get(root, "format"));
	const char *source = "", *topic = "", *path = checkpoint->path;
	if (format > FORMAT)
		return error_set(error, -EINVAL,
				 "%s has format %lld, from a later release; run that release, "
				 "or " FRESH_START,
				 path, format);
	bool is_ours = format > 0 &&
		       json_unpack(root, "{s:s, s?s}", "source", &source, "topic", &topic) == 0;
	// The offsets of one topic mean nothing in another.
	if (is_ours && (strcmp(source, sync_source_name(settings->source)) != 0 ||
			(settings->kafka.topic && strcmp(topic, settings->kafka.topic) != 0)))
		return error_set(error, -EINVAL,
				 "%s belongs to another source (%s %s); give each its own position",
				 path, source, topic);
	if (!is_ours || !read_positions(checkpoint, root))
		return error_set(error, -EINVAL,
				 "%s is not a position file; restore it, or " FRESH_START, path);
	return 1;
}

// Each save replaces the position file, so the lock is taken on a second file that stays.
int checkpoint_open(struct checkpoint *checkpoint, struct queues *queues, struct error *error) {
	const char *path = checkpoint->path = queues->settings->position_path;
	checkpoint->queues = queues;
	char lock_path[PATH_MAX];
	snprintf(lock_path, sizeof(lock_path), "%s.lock", path);
	checkpoint->lock_descriptor = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
	if (checkpoint->lock_descriptor < 0)
		return error_set(error, -errno, "cannot create %s: %s; check position", lock_path,
				 strerror(errno));
	if (flock(checkpoint->lock_descriptor, LOCK_EX | LOCK_NB) < 0)
		return error_set(error, -EBUSY,
				 "another memlane-sync is using %s; stop it, or change position",
				 path);
	if (access(path, F_OK) < 0 && errno == ENOENT) {
		log_info("there is no %s, so this is a first run: what is stale now may stay so",
			 path);
		return 0;
	}
	json_error_t fault;
	json_t *root = json_load_file(path, JSON_REJECT_DUPLICATES, &fault);
	if (root == NULL)
		return error_set(error, -EINVAL, "cannot read %s: %s; restore it, or " FRESH_START,
				 path, fault.text);
	int status = read_root(checkpoint, root, error);
	json_decref(root);
	return status;
}

void checkpoint_close(struct checkpoint *checkpoint) {
	if (checkpoint->lock_descriptor > 0)
		close(checkpoint->lock_descriptor);
	free(checkpoint->written);
}

// While the log is read again for a server that is behind, another's position stays where it was.
// A router's changes are for the servers behind it, so none of those is further than `router`, the
// one that is furthest behind. It may be NULL.
static json_t *describe_server(const struct server_queue *queue, const struct server_queue *router,
			       enum source_kind kind) {
	const struct server_queue *slower =
		router != NULL && router->reached.step < queue->reached.step ? router : queue;
	struct position position;
	position_copy(&position, &slower->reached.place.position);
	position_set_all(&position, &queue->skip_until);
	return json_pack("{s:s, s:s, s:b}", "name", queue->server->name, "position",
			 position_format(&position, kind).text, "owes_flush",
			 queue_owes_any_flush(queue));
}

static json_t *describe_mark(const struct log_mark *mark) {
	char storage[ARRAY_LENGTH(mark->numbers) * 22];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < ARRAY_LENGTH(mark->numbers); i++)
		buffer_append_format(&text, "%s%" PRIu64, i > 0 ? " " : "", mark->numbers[i]);
	return json_stringn(text.data, text.length);
}

// NULL if no more has been read than `resume`.
static json_t *describe_furthest(const struct queues *queues, const struct position *resume) {
	const struct log_place *place =
		queues->is_behind_earlier_run ? &queues->furthest : &queues->queued.place;
	if (position_covers(resume, &place->position))
		return NULL;
	return json_pack("{s:s, s:o}", "position",
			 position_format(&place->position, queues->settings->source).text, "mark",
			 describe_mark(&place->mark));
}

static json_t *describe_tables(const struct sync_settings *settings,
			       const struct table_states *states) {
	json_t *tables = json_object();
	for (size_t i = 0; i <= ALL_KEYS; i++)
		if (table_name(settings, i) != NULL)
			json_object_set_new(tables, table_name(settings, i),
					    json_integer((json_int_t)states->of[i]));
	return tables;
}

// Returns the file's contents, or NULL if memory is short. `resume` gets the position of the
// server that is furthest behind.
static json_t *describe(struct checkpoint *checkpoint, struct position *resume, uint64_t *step) {
	struct queues *queues = checkpoint->queues;
	const struct sync_settings *settings = queues->settings;
	json_t *servers = json_array(), *scans = json_object();
	const struct progress *oldest = &queues->each[0].reached;
	const struct server_queue *router = NULL, *end = queues->each + queues->count;
	bool needs_scan = false;
	for (struct server_queue *queue = queues->each; queue < end; queue++) {
		queue_update_progress(queue, &queues->queued);
		if (queue->reached.step < oldest->step)
			oldest = &queue->reached;
		if (queue->server->is_router &&
		    (router == NULL || queue->reached.step < router->reached.step))
			router = queue;
		needs_scan |= queue->needs_scan;
	}
	for (const struct server_queue *queue = queues->each; queue < end; queue++) {
		if (json_array_append_new(servers,
					  describe_server(queue, router, settings->source)) < 0) {
			json_decref(servers);
			servers = NULL;
		}
	}
	ASSERT(checkpoint->saved_step <= oldest->step && oldest->step <= queues->queued.step);
	*step = oldest->step;
	position_copy(resume, log_place_resume(&oldest->place));
	// A scan that some server has missed is left out, so that a restart runs it again.
	for (size_t i = 0; i < settings->rule_count && !needs_scan; i++) {
		const struct scan_record *scan = &checkpoint->scans[i];
		if (scan->started_s != 0 && scan->epoch == queues->scan_epoch)
			json_object_set_new(scans, settings->rules[i]->name,
					    json_integer((json_int_t)scan->started_s));
	}
	return json_pack("{s:i, s:s, s:s*, s:s, s:o, s:o, s:o, s:o, s:o*}", "format", FORMAT,
			 "source", sync_source_name(settings->source), "topic",
			 settings->kafka.topic, "resume",
			 position_format(resume, settings->source).text, "servers", servers,
			 "scans", scans, "mark", describe_mark(&oldest->place.mark), "tables",
			 describe_tables(settings, &oldest->tables), "furthest",
			 describe_furthest(queues, resume));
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
	char new_path[PATH_MAX];
	snprintf(new_path, sizeof(new_path), "%s.new", path);
	FILE *file = fopen(new_path, "we");
	if (file == NULL)
		return false;
	bool written =
		fprintf(file, "%s\n", text) > 0 && fflush(file) == 0 && fsync(fileno(file)) == 0;
	return fclose(file) == 0 && written && rename(new_path, path) == 0 &&
	       sync_directory_of(path);
}

int checkpoint_save(struct checkpoint *checkpoint, struct error *error) {
	struct queues *queues = checkpoint->queues;
	struct position resume;
	queues_lock(queues);
	uint64_t step;
	json_t *root = describe(checkpoint, &resume, &step);
	queues_unlock(queues);
	char *text = json_dumps(root, JSON_INDENT(2));
	json_decref(root);
	bool is_same = text && checkpoint->written && strcmp(text, checkpoint->written) == 0;
	free(checkpoint->written);
	checkpoint->written = NULL;
	if (text == NULL || (!is_same && !replace_file(checkpoint->path, text))) {
		error_describe(error, "cannot save %s: %s; check its disk", checkpoint->path,
			       strerror(errno));
		free(text);
		return -EIO;
	}
	checkpoint->written = text;
	queues_lock(queues);
	position_copy(&queues->saved, &resume);
	checkpoint->saved_step = step;
	queues_unlock(queues);
	return 0;
}
