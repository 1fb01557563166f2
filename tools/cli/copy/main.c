// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane copy`: its options, the order of its stages, and whether the clients' writes allow a
// copy that stays right.

#include "cli/commands.h"
#include "cli/copy/check.h"
#include "cli/copy/transfer.h"
#include "cli/output.h"

#include <inttypes.h>
#include <stdlib.h>

#define EXIT_INCOMPLETE 1
// The writes are watched for this long before the copy starts. One write reaches the two sides at
// different moments, so the side that seems to miss it is watched for a margin more at each end.
#define WATCH_MS 150
#define WATCH_MARGIN_MS 50
#define CHECK_LIMIT 4

#define ONLY_SOURCE_IS_WRITTEN                                                               \
	"clients write to the source and not to the target, so copies would go stale. Stop " \
	"them, or put them behind memlane-router with the target as a mirror (migration.md)"
#define ONLY_TARGET_IS_WRITTEN                                                               \
	"clients delete at the target and not at the source, so a copy would bring deleted " \
	"keys back. Copy before they move to the target (migration.md)"

#define FIELD(name) offsetof(struct job, name)

static const struct option_row rows[] = {
	{"from", 0, OPTION_TEXT, FIELD(from.place), "SOURCE",
	 .help = "HOST:PORT of a memcached or a memlane, or a cluster file (*.ini, *.conf or a "
		 "path)"},
	{"to", 0, OPTION_TEXT, FIELD(to.place), "TARGET",
	 .help = "the same, where every server is a memlane"},
	{"cluster", 'c', OPTION_TEXT, FIELD(cluster_path), "FILE",
	 .help = "--from and --to name two clusters of this file"},
	{"rate", 0, OPTION_NUMBER, FIELD(keys_per_s), "KEYS", "100000", 0, UINT32_MAX,
	 "keys a second; 0 for no limit"},
	{"bandwidth", 0, OPTION_BYTES, FIELD(bytes_per_s), "BYTES", "50m", 0, 1024 * GIBIBYTE,
	 "bytes of items a second; 0 for no limit"},
	{"prune", 0, OPTION_FLAG, FIELD(prune),
	 .help = "also delete the target's values that the source lacks or has otherwise, and "
		 "those on servers that do not own them"},
	{"allow-stale", 0, OPTION_FLAG, FIELD(allow_stale),
	 .help = "copy, and keep the copies, although clients write to one side only"},
	CREDENTIAL_OPTION_ROWS("from-", FIELD(from.credentials)),
	CREDENTIAL_OPTION_ROWS("to-", FIELD(to.credentials)),
};

static const struct option_table table = {
	.command = "memlane copy",
	.summary =
		"Copies a live cache with its flags and TTLs, and checks the copy. It overwrites\n"
		"nothing, and may be killed and run again. The exit status is 1 if keys were\n"
		"refused or the copies would go stale.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

struct sample {
	struct activity source, target;
};

static int take_sample(struct job *job, struct sample *sample, struct error *error) {
	int status = side_read_activity(&job->source, &sample->source, error);
	return status < 0 ? status : side_read_activity(&job->target, &sample->target, error);
}

// This and the stages below fail with -ESTALE if the clients' writes make a copy unsafe.
// `first` and `start` are samples from before the copy, a margin apart or more.
static int watch_writes(struct job *job, struct sample *first, struct sample *start,
			struct error *error) {
	static const uint64_t pauses_ms[] = {0, WATCH_MARGIN_MS, WATCH_MS, WATCH_MARGIN_MS};
	struct sample samples[ARRAY_LENGTH(pauses_ms)];
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
		sleep_ms(job->allow_stale ? 0 : pauses_ms[i]);
		int status = take_sample(job, &samples[i], error);
		if (status < 0)
			return status;
	}
	*first = samples[0];
	*start = samples[3];
	if (job->allow_stale)
		return 0;
	if (samples[2].source.writes != samples[1].source.writes &&
	    start->target.writes == first->target.writes)
		return error_set(error, -ESTALE, "nothing was copied: " ONLY_SOURCE_IS_WRITTEN);
	if (samples[2].target.removals != samples[1].target.removals &&
	    start->source.writes == first->source.writes)
		return error_set(error, -ESTALE, "nothing was copied: " ONLY_TARGET_IS_WRITTEN);
	return 0;
}

// The target keeps no trace of the delete of an absent key, so any copy may be of such a key.
static int check_target_deletes(struct job *job, const struct sample *first,
				const struct sample *start, struct error *error) {
	struct sample end;
	struct sample last;
	int status = take_sample(job, &end, error);
	if (status < 0 || job->allow_stale || end.target.removals == start->target.removals)
		return status;
	sleep_ms(WATCH_MARGIN_MS);
	status = take_sample(job, &last, error);
	if (status < 0 || last.source.writes != first->source.writes)
		return status;
	status = check_undo_run(job, error);
	return status < 0
		       ? status
		       : error_set(error, -ESTALE, "the copy is undone: " ONLY_TARGET_IS_WRITTEN);
}

// Returns 1 if it found signs of writes that the target does not get. A key that is gone is no
// such sign while the source evicts.
static int check_once(struct job *job, const struct sample *start, struct error *error) {
	struct findings findings = {0};
	struct sample now;
	int status = check_target(job, &findings, error);
	if (status == 0)
		status = transfer_run(job, &findings.removed, "copying again", error);
	key_list_free(&findings.removed);
	if (status == 0)
		status = take_sample(job, &now, error);
	if (status != 0)
		return status;
	job->counts.evicted =
		now.target.evictions - MIN(start->target.evictions, now.target.evictions);
	return findings.changed > 0 ||
	       (findings.gone > 0 && now.source.evictions == start->source.evictions);
}

static int check_until_clean(struct job *job, const struct sample *start, struct error *error) {
	int status = 1;
	for (int i = 0; i < CHECK_LIMIT && status > 0; i++)
		status = check_once(job, start, error);
	if (status <= 0)
		return status;
	if (job->allow_stale)
		return error_set(error, -ESTALE,
				 "the copies are kept, but " ONLY_SOURCE_IS_WRITTEN);
	status = check_undo_all(job, error);
	return status < 0
		       ? status
		       : error_set(error, -ESTALE, "the copy is undone: " ONLY_SOURCE_IS_WRITTEN);
}

static int copy_and_check(struct job *job, const struct sample *first, const struct sample *start,
			  struct error *error) {
	struct key_list keys = {0};
	int status = transfer_list(job, &keys, error);
	if (status == 0)
		status = transfer_run(job, &keys, "copying", error);
	key_list_free(&keys);
	if (status == 0)
		status = check_target_deletes(job, first, start, error);
	return status < 0 ? status : check_until_clean(job, start, error);
}

// Returns whether the copy is complete.
static bool print_summary(const struct job *job) {
	bool is_complete = true;
#define PRINT_COUNT(field, is_failure, line)                                     \
	if (job->counts.field != 0 || &job->counts.field == &job->counts.copied) \
		printf("%10" PRIu64 " %s\n", job->counts.field, line);           \
	is_complete &= !(is_failure) || job->counts.field == 0;
	COPY_COUNTS(PRINT_COUNT)
	fflush(stdout);
	if (job->counts.rejected != 0)
		log_warning("the first error: %s", job->rejection.text);
	return is_complete;
}

static bool serves(const struct cluster *cluster) {
	return cluster->mode != MEMLANE_DRAINED && cluster->mode != MEMLANE_MIRROR;
}

// Writes reach a cluster that does not serve last, so a copy from it could bring a key back.
static int follow_modes(struct job *job, struct error *error) {
	bool has_modes = job->cluster_path != NULL;
	if (has_modes && !serves(job->source.cluster))
		return error_set(error, -EINVAL,
				 "cluster '%s' does not serve in %s, so it cannot be the source",
				 job->from.place, job->cluster_path);
	job->source_is_right = job->prune || (has_modes && !serves(job->target.cluster));
	return 0;
}

static int open_sides(struct job *job, struct error *error) {
	if (job->from.place == NULL || job->to.place == NULL)
		return error_set(error, -EINVAL, "usage: memlane copy --from SOURCE --to TARGET");
	int status = side_open(&job->source, &job->from, job->cluster_path, error);
	if (status == 0)
		status = side_open(&job->target, &job->to, job->cluster_path, error);
	if (status == 0)
		status = follow_modes(job, error);
	if (status < 0)
		return status;
	if (job->source.config == NULL && job->target.config == NULL &&
	    side_has(&job->source, &job->target.peers->address))
		return error_set(error, -EINVAL, "--from and --to are the same server");
	return side_check_target(&job->target, error);
}

static int run(struct job *job, struct error *error) {
	struct sample first;
	struct sample start;
	int status = open_sides(job, error);
	if (status == 0)
		status = watch_writes(job, &first, &start, error);
	if (status != 0)
		return status;
	status = copy_and_check(job, &first, &start, error);
	bool is_complete = print_summary(job);
	if (status == 0)
		printf("The copies were right when checked. They stay right only if every write "
		       "from now on\nreaches the target.\n");
	else if (status != -ESTALE)
		log_warning(
			"the target has not been checked; run the copy again before it is read");
	return status < 0 ? status : is_complete ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}

int copy_main(int argc, char **argv) {
	struct job job = {0};
	struct error error;
	options_set_defaults(&table, &job);
	int status = options_parse(&table, &job, argc, argv, &error);
	if (status >= 0)
		status = run(&job, &error);
	key_list_free(&job.copied);
	side_close(&job.source);
	side_close(&job.target);
	int exit_status = command_exit_status(status, &error);
	return status == -ESTALE ? EXIT_INCOMPLETE : exit_status;
}
