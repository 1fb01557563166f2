// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gives a config its spool directory: loads the history there, and saves it with the config added.
// All of that is done under flock() on the directory, so that processes which share it take turns.

#include "libmemlane/abi.h"
#include "libmemlane/spool.h"
#include "libmemlane/topology/history.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define FILE_NAME "placements"
#define NEW_FILE_NAME FILE_NAME ".new"

struct update {
	const struct memlane_config *config;
	const char *directory;
	bool has_spools;
	int directory_descriptor;
	char path[PATH_MAX];
	struct history *history;
	struct buffer old_text, new_text;
	bool needs_flush[ENDPOINT_LIMIT];
};

static int load_history(struct update *update, struct error *error) {
	int descriptor =
		openat(update->directory_descriptor, FILE_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (descriptor < 0)
		return errno == ENOENT
			       ? 0
			       : error_set(error, -errno, "cannot read %s: %m", update->path);
	char block[BUFSIZ];
	ssize_t count;
	while ((count = read(descriptor, block, sizeof(block))) > 0 && !update->old_text.overflowed)
		buffer_append(&update->old_text, (struct span){block, (size_t)count});
	if (update->old_text.overflowed)
		errno = EFBIG;
	int status = count < 0 || update->old_text.overflowed
			     ? error_set(error, -errno, "cannot read %s: %m", update->path)
			     : history_parse(update->history, buffer_span(&update->old_text),
					     update->path, error);
	close(descriptor);
	return status;
}

static int write_new_file(const struct update *update, struct error *error) {
	int descriptor = openat(update->directory_descriptor, NEW_FILE_NAME,
				O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (descriptor < 0)
		return error_set(error, -errno, "cannot write %s.new: %m", update->path);
	struct span rest = buffer_span(&update->new_text);
	for (ssize_t count;
	     rest.length > 0 && (count = write(descriptor, rest.data, rest.length)) > 0;)
		rest = span_skip(rest, (size_t)count);
	int status = rest.length == 0 && fsync(descriptor) == 0
			     ? 0
			     : error_set(error, -errno, "cannot write %s.new: %m", update->path);
	close(descriptor);
	return status;
}

// Opens every server's spool, and calls `act`, if there is one, on those that need a flush.
static int visit_spools(const struct update *update, void (*act)(struct spool *spool),
			struct error *error) {
	int status = 0;
	for (size_t i = 0; update->has_spools && status == 0 && i < update->config->endpoint_count;
	     i++) {
		struct spool spool;
		status = spool_open(&spool, update->directory,
				    &update->config->endpoints[i]->address, error);
		if (status == 0 && act != NULL && update->needs_flush[i])
			act(&spool);
		spool_close(&spool);
	}
	return status;
}

// All that is likely to fail comes before the first change. The flushes are required before the
// file is replaced, because the new file no longer shows that they are needed.
static int save_history(const struct update *update, struct error *error) {
	int directory = update->directory_descriptor;
	int status = write_new_file(update, error);
	if (status == 0)
		status = visit_spools(update, NULL, error);
	if (status == 0)
		status = visit_spools(update, spool_require_flush, error);
	if (status == 0 &&
	    (renameat(directory, NEW_FILE_NAME, directory, FILE_NAME) < 0 || fsync(directory) < 0))
		status = error_set(error, -errno, "cannot replace %s: %m", update->path);
	if (status < 0)
		unlinkat(directory, NEW_FILE_NAME, 0);
	return status;
}

static int update_history(struct update *update, struct error *error) {
	int status = load_history(update, error);
	if (status == 0)
		status = history_update(update->history, update->config, update->directory,
					update->needs_flush, error);
	if (status < 0)
		return status;
	history_print(&update->new_text, update->history, update->config);
	if (update->new_text.overflowed)
		return error_set(error, -EFBIG,
				 "%s has grown too large; flush every server and remove it",
				 update->path);
	return span_equal(buffer_span(&update->old_text), buffer_span(&update->new_text))
		       ? 0
		       : save_history(update, error);
}

static int update_under_lock(struct update *update, struct error *error) {
	snprintf(update->path, sizeof(update->path), "%s/" FILE_NAME, update->directory);
	int directory = open(update->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	update->directory_descriptor = directory;
	bool is_locked = directory >= 0 && faccessat(directory, ".", W_OK, AT_EACCESS) == 0 &&
			 TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) == 0;
	int status = is_locked ? update_history(update, error)
			       : error_set(error, -errno, "cannot use the spool directory '%s': %m",
					   update->directory);
	// Closing alone would leave the lock with a child that another thread has forked.
	if (is_locked)
		flock(directory, LOCK_UN);
	if (directory >= 0)
		close(directory);
	return status;
}

static bool use_directory(struct memlane_config *config, const char *directory, bool has_spools,
			  struct memlane_error *public_error) {
	char *copy = strdup(directory != NULL ? directory : "");
	struct history *history = calloc(1, sizeof(*history));
	struct update update = {
		.config = config,
		.directory = copy,
		.has_spools = has_spools,
		.history = history,
		.old_text = buffer_growing(HISTORY_LIMIT_BYTES),
		.new_text = buffer_growing(HISTORY_LIMIT_BYTES),
	};
	struct error error;
	int status = copy != NULL && history != NULL ? update_under_lock(&update, &error)
						     : out_of_memory(&error);
	buffer_free(&update.old_text);
	buffer_free(&update.new_text);
	if (status < 0) {
		free(copy);
		history_free(history);
		error_export(public_error, &error);
		return false;
	}
	free(config->spool_directory);
	history_free(config->history);
	config->spool_directory = has_spools ? copy : NULL;
	config->history = history;
	if (!has_spools)
		free(copy);
	return true;
}

bool memlane_config_use_spool(struct memlane_config *config, const char *directory,
			      struct memlane_error *error) {
	return use_directory(config, directory, true, error);
}

bool memlane_config_use_history(struct memlane_config *config, const char *directory,
				struct memlane_error *error) {
	return use_directory(config, directory, false, error);
}
