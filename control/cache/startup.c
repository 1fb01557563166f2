// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/startup.h"

#include "base/log.h"
#include "store/writer.h"

#include <errno.h>
#include <inttypes.h>

static int survey_adopted(struct store *store, const struct cache_settings *settings,
			  struct survey *survey, struct error *error) {
	struct error cause;
	int status = survey_run(survey, store, (unsigned)settings->recovery_threads, &cause);
	if (status == 0 && survey_damage(&survey->report) > 0)
		status = error_set(&cause, -EUCLEAN, "memlane fsck lists %" PRIu64 " faults",
				   survey_damage(&survey->report));
	if (status == -EUCLEAN)
		return error_set(error, status, "the store %s is damaged: %s", settings->store_path,
				 cause.text);
	*error = status < 0 ? cause : *error;
	return status;
}

static void warn_of_other_classes(const struct store *store, const struct store_plan *plan) {
	uint32_t chunk_bytes[CLASS_LIMIT];
	store_plan_classes(plan, chunk_bytes);
	if (memcmp(chunk_bytes, store->header->class_chunk_bytes, sizeof(chunk_bytes)) != 0)
		log_warning("the store keeps the size classes that it was made with; -f and -n "
			    "apply once it is removed");
}

// -ENODATA if the file is to be replaced without asking.
static int adopt(struct store *store, const struct cache_settings *settings,
		 const struct store_plan *plan, struct startup *startup, struct error *error) {
	int status = store_adopt(store, plan, error);
	if (status < 0)
		return status;
	startup->outage_ms = store_outage_ms(store);
	if (settings->cold_after_s != 0 && startup->outage_ms > settings->cold_after_s * 1000)
		return error_set(error, -ENODATA,
				 "an outage of %.1f s is longer than --cold-after allows",
				 (double)startup->outage_ms / 1000);
	status = survey_adopted(store, settings, &startup->survey, error);
	if (status < 0)
		return status;
	warn_of_other_classes(store, plan);
	status = placement_bind(&plan->placement, store, false, error);
	return status < 0 ? status : store_resume(store, error);
}

// 0 if the path is now clear for a new store.
static int clear_path(struct store *store, const struct cache_settings *settings, int status,
		      struct error *error) {
	if (status == -ENODATA || (status == -EUCLEAN && settings->discard_unusable)) {
		log_warning("%s; starting cold", error->text);
		return store_discard(store, settings->store_path, error);
	}
	store_close(store);
	if (status != -EUCLEAN)
		return status == -ENOENT ? 0 : status;
	struct error cause = *error;
	return error_set(error, status,
			 "%s; pass --discard-store to replace it with an empty store", cause.text);
}

int startup_open_store(struct store *store, const struct cache_settings *settings,
		       struct startup *startup, struct error *error) {
	struct store_plan plan = {
		settings->store_path,    settings->size_bytes, settings->smallest_chunk_bytes,
		settings->growth_factor, settings->placement,  settings->owner_id};
	*startup = (struct startup){0};
	int status = placement_check(&plan.placement, error);
	if (status == 0 && plan.path != NULL) {
		status = adopt(store, settings, &plan, startup, error);
		startup->adopted = status == 0;
		if (startup->adopted)
			return 0;
		survey_free(&startup->survey);
		status = clear_path(store, settings, status, error);
	}
	if (status == 0)
		status = store_create(store, &plan, error);
	return status == 0 ? survey_run(&startup->survey, store, 1, error) : status;
}
