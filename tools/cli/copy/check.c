// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/check.h"

#include "cli/copy/items.h"
#include "cli/copy/listing.h"

#include <inttypes.h>

// For a write that has reached the source to reach the target too. With --allow-stale, none is
// expected to.
#define SETTLE_MS 250

enum verdict {
	VERDICT_SOUND, // or it has been written since it was listed
	VERDICT_CHANGED,
	VERDICT_GONE,
};

struct original {
	bool exists;
	uint64_t mark;
	uint32_t ttl_s;
};

static bool is_copy(const struct entry *entry) {
	return entry->source != NULL && mark_is_from(entry->cas, entry->source);
}

// Any other value may be newer than the source's, and is only counted.
static bool may_remove(const struct job *job, const struct entry *entry) {
	return job->source_is_right || is_copy(entry);
}

// ---- What is to be checked ----

// Sets the entry's servers. False if the key is in its place by the source's layout, so that the
// value is an original.
static bool place_entry(struct job *job, struct peer *target, struct entry *entry) {
	struct span key = entry_key(entry);
	if (side_places_at(&job->source, key, &target->address) || !item_key_fits(key))
		return false;
	entry->target = target;
	if (!side_places_at(&job->target, key, &target->address))
		return true;
	struct peer *sources[REPLICA_LIMIT];
	size_t count = side_owners(&job->source, key, sources);
	entry->source = sources[0];
	for (size_t i = 1; i < count; i++)
		if (mark_is_from(entry->cas, sources[i]))
			entry->source = sources[i];
	return true;
}

// A value that is no copy may be left from a trial, or from an earlier layout.
static int list_checked(struct job *job, struct peer *target, struct entry *entry,
			struct key_list *list, struct error *error) {
	bool is_checked = place_entry(job, target, entry) && (job->prune || entry->source != NULL);
	return is_checked ? key_list_add(list, entry, error) : 0;
}

static int list_copy(struct job *job, struct peer *target, struct entry *entry,
		     struct key_list *list, struct error *error) {
	bool is_listed = place_entry(job, target, entry) && is_copy(entry);
	return is_listed ? key_list_add(list, entry, error) : 0;
}

// ---- Comparing ----

static int read_originals(struct job *job, const struct batch *batch, struct original *originals,
			  struct error *error) {
	for (const struct entry *entry = batch->entries; entry < batch->entries + batch->count;
	     entry++)
		if (entry->source != NULL)
			item_ask(entry->source, entry_key(entry));
	int status = side_flush(&job->source, error);
	for (size_t i = 0; i < batch->count && status >= 0; i++) {
		const struct entry *entry = &batch->entries[i];
		struct parsed_reply item;
		status = entry->source != NULL
				 ? item_receive(entry->source, entry_key(entry), &item, error)
				 : 0;
		if (status > 0)
			originals[i] = (struct original){true, item_mark(entry->source, &item),
							 item.ttl_s};
	}
	return status < 0 ? status : items_finish(&job->source, error);
}

static enum verdict judge(const struct entry *entry, const struct original *original,
			  const struct parsed_reply *held) {
	if (held->cas != entry->cas)
		return VERDICT_SOUND;
	if (!original->exists)
		return VERDICT_GONE;
	// A touch of both gives TTLs that can be a second apart.
	bool outlives =
		original->ttl_s != 0 && (held->ttl_s == 0 || held->ttl_s - 1 > original->ttl_s);
	uint64_t mark = is_copy(entry) ? entry->cas : item_mark(entry->source, held);
	return outlives || mark != original->mark ? VERDICT_CHANGED : VERDICT_SOUND;
}

// Clients may be using the target. Their leases and the values that they have marked stale are not
// compared, and the duty to refresh those is passed on.
static int receive_held(const struct job *job, const struct entry *entry, struct parsed_reply *held,
			struct error *error) {
	if (may_remove(job, entry))
		return remote_read_reply(&entry->target->remote, held, error);
	int found = item_receive(entry->target, entry_key(entry), held, error);
	if (found == 0)
		held->cas = 0;
	return MIN(found, 0);
}

// A copy's mark stands for its value, so that need not be read.
static int compare(struct job *job, const struct batch *batch, enum verdict *verdicts,
		   struct error *error) {
	struct original originals[BATCH_LIMIT] = {0};
	int status = read_originals(job, batch, originals, error);
	if (status < 0)
		return status;
	for (const struct entry *entry = batch->entries; entry < batch->entries + batch->count;
	     entry++) {
		item_put_command(entry->target, "mg", entry_key(entry), NULL);
		buffer_append(&entry->target->output,
			      is_copy(entry) ? SPAN(" c t u\r\n") : SPAN(" c t u v f\r\n"));
	}
	status = side_flush(&job->target, error);
	for (size_t i = 0; i < batch->count && status == 0; i++) {
		const struct entry *entry = &batch->entries[i];
		struct parsed_reply held;
		status = receive_held(job, entry, &held, error);
		if (status == 0)
			verdicts[i] = judge(entry, &originals[i], &held);
	}
	return status < 0 ? status : items_finish(&job->target, error);
}

// Several sources may share a target. But a server that is also the source's has no other's keys.
static bool is_foreign(const struct job *job, const struct entry *entry, enum verdict verdict) {
	return verdict == VERDICT_GONE && !may_remove(job, entry) &&
	       !side_has(&job->source, &entry->target->address);
}

static int find_suspects(struct job *job, const struct batch *batch, void *suspects,
			 struct error *error) {
	enum verdict verdicts[BATCH_LIMIT] = {0};
	int status = compare(job, batch, verdicts, error);
	for (size_t i = 0; i < batch->count && status == 0; i++) {
		if (is_foreign(job, &batch->entries[i], verdicts[i]))
			job->counts.foreign++;
		else if (verdicts[i] != VERDICT_SOUND)
			status = key_list_add(suspects, &batch->entries[i], error);
	}
	return status;
}

// ---- Removing ----

// Removes each entry that has a CAS in `cases`, unless it has been written. Leaves a CAS only for
// those that it removed.
static int remove_unwritten(struct job *job, const struct batch *batch, uint64_t *cases,
			    struct error *error) {
	for (size_t i = 0; i < batch->count; i++) {
		const struct entry *entry = &batch->entries[i];
		if (cases[i] == 0)
			continue;
		item_put_command(entry->target, "md", entry_key(entry), NULL);
		buffer_append_format(&entry->target->output, " C%" PRIu64 "\r\n", cases[i]);
	}
	int status = side_flush(&job->target, error);
	for (size_t i = 0; i < batch->count && status == 0; i++) {
		struct parsed_reply reply;
		if (cases[i] == 0)
			continue;
		status = remote_read_reply(&batch->entries[i].target->remote, &reply, error);
		if (status == 0 && reply.type != REPLY_META_HEADER)
			cases[i] = 0;
	}
	return status;
}

static int remove_suspects(struct job *job, const struct batch *batch, void *context,
			   struct error *error) {
	struct findings *findings = context;
	enum verdict verdicts[BATCH_LIMIT] = {0};
	uint64_t cases[BATCH_LIMIT] = {0};
	int status = compare(job, batch, verdicts, error);
	for (size_t i = 0; i < batch->count; i++) {
		if (verdicts[i] != VERDICT_SOUND && may_remove(job, &batch->entries[i]))
			cases[i] = batch->entries[i].cas;
		else
			job->counts.doubtful += verdicts[i] != VERDICT_SOUND;
	}
	if (status == 0)
		status = remove_unwritten(job, batch, cases, error);
	for (size_t i = 0; i < batch->count && status == 0; i++) {
		const struct entry *entry = &batch->entries[i];
		if (cases[i] == 0)
			continue;
		job->counts.outdated += is_copy(entry);
		job->counts.pruned += !is_copy(entry);
		findings->changed += is_copy(entry) && verdicts[i] == VERDICT_CHANGED;
		findings->gone += is_copy(entry) && verdicts[i] == VERDICT_GONE;
		if (verdicts[i] == VERDICT_CHANGED)
			status = key_list_add(&findings->removed, entry, error);
	}
	return status;
}

int check_target(struct job *job, struct findings *findings, struct error *error) {
	struct key_list checked = {0};
	struct key_list suspects = {0};
	job->counts.doubtful = job->counts.foreign = 0;
	int status = listing_read(job, &job->target, list_checked, &checked, error);
	if (status == 0)
		status =
			job_run_batches(job, &checked, "checking", find_suspects, &suspects, error);
	if (status == 0 && suspects.count > 0) {
		sleep_ms(job->allow_stale ? 0 : SETTLE_MS);
		status = job_run_batches(job, &suspects, "checking what differs", remove_suspects,
					 findings, error);
	}
	key_list_free(&checked);
	key_list_free(&suspects);
	return status;
}

static int undo_batch(struct job *job, const struct batch *batch, UNUSED void *context,
		      struct error *error) {
	uint64_t cases[BATCH_LIMIT] = {0};
	for (size_t i = 0; i < batch->count; i++)
		cases[i] = batch->entries[i].cas;
	int status = remove_unwritten(job, batch, cases, error);
	for (size_t i = 0; i < batch->count && status == 0; i++)
		job->counts.undone += cases[i] != 0;
	return status;
}

int check_undo_run(struct job *job, struct error *error) {
	return job_run_batches(job, &job->copied, "undoing", undo_batch, NULL, error);
}

int check_undo_all(struct job *job, struct error *error) {
	key_list_free(&job->copied);
	int status = listing_read(job, &job->target, list_copy, &job->copied, error);
	return status < 0 ? status : check_undo_run(job, error);
}
