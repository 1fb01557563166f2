// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/startup.h"

#include "common/base/log.h"
#include "store/writer.h"

#include <errno.h>
#include <inttypes.h>

static int verify_adopted(struct store *store, const struct cache_settings *settings,
			  struct verification *verification, struct error *error) {
	struct error cause;
	int status = verify_run(verification, store, (unsigned)settings->recovery_threads, &cause);
	if (status == 0 && verify_damage(&verification->report) > 0)
		status = error_set(&cause, -EUCLEAN, "memlane fsck lists %" PRIu64 " faults",
				   verify_damage(&verification->report));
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

// -ENODATA, with the reason, if the store's values cannot be trusted.
static int check_outage(const struct store *store, const struct cache_settings *settings,
			uint64_t outage_ms, struct error *error) {
	if (store_may_be_torn(store))
		return error_set(error, -ENODATA,
				 "the machine restarted while %s was in use, so it may be torn",
				 settings->store_path);
	if (outage_is_too_long(settings, outage_ms))
		return error_set(error, -ENODATA,
				 "an outage of %.1f s is longer than --cold-after allows",
				 (double)outage_ms / 1000);
	if (settings->cold_after_lost_delete && store_run_is_recorded(store) &&
	    store->header->run.stock_writes != STOCK_WRITES_NONE &&
	    settings->handover_store_id != store->hash_seed)
		return error_set(error, -ENODATA,
				 "the last control plane did not hand its connections over, and "
				 "clients that do not replay deletes may have lost some");
	return 0;
}

// A size that is not to be had must not keep the server from starting. -ENODATA if the store is to
// be replaced for its size; otherwise the plan takes the store's size, unless that is being
// replaced anyway and the new one fits.
static int settle_size(const struct store *store, const struct cache_settings *settings,
		       bool is_trusted, struct store_plan *plan, struct error *error) {
	uint64_t old_mib = store->geometry.size_bytes / MEBIBYTE;
	uint64_t new_mib = plan->size_bytes / MEBIBYTE;
	struct error obstacle = {"--discard-store would replace it with an empty one of that size"};
	if (old_mib == new_mib)
		return 0;
	if ((!is_trusted || settings->discard_unusable) &&
	    store_check_room(store, plan, &obstacle) == 0)
		return is_trusted ? error_set(error, -ENODATA,
					      "the store %s has %" PRIu64
					      " MB, and -m asks for %" PRIu64,
					      plan->path, old_mib, new_mib)
				  : 0;
	log_warning("the store %s stays at %" PRIu64 " MB, although -m asks for %" PRIu64 ": %s",
		    plan->path, old_mib, new_mib, obstacle.text);
	plan->size_bytes = store->geometry.size_bytes;
	return 0;
}

// -ENODATA if the file is to be replaced without asking.
static int adopt(struct store *store, const struct cache_settings *settings,
		 struct store_plan *plan, struct startup *startup, struct error *error) {
	int status = store_adopt(store, plan, error);
	if (status < 0)
		return status;
	startup->outage_began_ms = clock_steady_ms() - store_outage_ms(store);
	status = check_outage(store, settings, store_outage_ms(store), error);
	if (settle_size(store, settings, status == 0, plan, error) < 0 || status < 0)
		return -ENODATA;
	status = verify_adopted(store, settings, &startup->verification, error);
	if (status < 0)
		return status;
	warn_of_other_classes(store, plan);
	status = placement_bind(&plan->placement, store, false, error);
	return status < 0 ? status : store_resume(store, error);
}

static int discard(struct store *store, const struct store_plan *plan, struct error *error) {
	struct error reason = *error;
	// settle_size() has made sure of the room for any file that could be mapped.
	int status = store->base == NULL ? store_check_room(store, plan, error) : 0;
	if (status < 0)
		return status;
	log_warning("%s; starting cold", reason.text);
	return store_discard(store, plan->path, error);
}

// 0 if the path is now clear for a new store.
static int clear_path(struct store *store, const struct cache_settings *settings,
		      const struct store_plan *plan, int status, struct error *error) {
	if (status == -ENODATA || (status == -EUCLEAN && settings->discard_unusable))
		return discard(store, plan, error);
	store_close(store);
	if (status != -EUCLEAN)
		return status == -ENOENT ? 0 : status;
	struct error cause = *error;
	return error_set(error, status,
			 "%s; pass --discard-store to replace it with an empty store", cause.text);
}

// The pools keep their proportions in a store that is smaller than they were planned for.
static void take_size(struct cache_settings *settings, uint64_t size_bytes) {
	double scale = MIN((double)size_bytes / (double)settings->size_bytes, 1);
	for (size_t i = 0; i <= settings->plan.named_count; i++) {
		uint64_t *share_bytes = &settings->plan.pools[i].share_bytes;
		*share_bytes = (uint64_t)((double)*share_bytes * scale);
	}
	settings->size_bytes = size_bytes;
}

int startup_open_store(struct store *store, struct cache_settings *settings,
		       struct startup *startup, struct error *error) {
	struct store_plan plan = {
		settings->store_path,    settings->size_bytes, settings->smallest_chunk_bytes,
		settings->growth_factor, settings->placement,  settings->owner_id};
	*startup = (struct startup){.began_ms = clock_steady_ms()};
	int status = placement_check(&plan.placement, error);
	if (status == 0 && plan.path != NULL) {
		status = adopt(store, settings, &plan, startup, error);
		take_size(settings, plan.size_bytes);
		startup->adopted = status == 0;
		if (startup->adopted)
			return 0;
		verify_free(&startup->verification);
		status = clear_path(store, settings, &plan, status, error);
	}
	if (status == 0)
		status = store_create(store, &plan, error);
	return status == 0 ? verify_run(&startup->verification, store, 1, error) : status;
}
