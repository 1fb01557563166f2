// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Everything that can fail comes first, so that a bad file changes nothing. The settings are then
// replaced while all other threads are paused, as server.h describes. The keys that can be reloaded
// are those with RELOAD in common/config/control_options.h.

#include "server/reload.h"

#include "common/base/assertions.h"
#include "common/base/options.h"
#include "common/config/last_good.h"
#include "common/config/pool_config.h"
#include "common/server/process.h"
#include "server/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

struct reload {
	struct control_settings fresh;
	struct udp_acl acl;
	uint64_t connection_limit;
	bool same_pools;
};

static void report_pools(const struct pool_plan *running, const struct reload *reload) {
	if (!reload->same_pools) {
		log_warning("pools or prefixes have changed, which takes a restart; until then "
			    "all pools keep their old rules");
		return;
	}
	for (size_t i = 0; i <= running->named_count; i++) {
		const struct pool_settings *pool = &running->pools[i];
		const struct pool_settings *fresh =
			pool_plan_find(&reload->fresh.cache.plan, pool->name);
		if (i != POOL_WILDCARD && pool->share_bytes != fresh->share_bytes)
			log_warning("share of pool %s has changed, but takes a restart",
				    pool->name);
		if (pool->refuse_when_full != fresh->refuse_when_full)
			log_warning("when-full of pool %s has changed, but takes a restart",
				    pool->name);
	}
}

static bool has_prefix(const struct pool_plan *plan, const struct pool_prefix *wanted,
		       const char *pool_name) {
	for (size_t i = 0; i < plan->prefix_count; i++) {
		const struct pool_prefix *prefix = &plan->prefixes[i];
		if (span_equal((struct span){prefix->text, prefix->length},
			       (struct span){wanted->text, wanted->length}))
			return strcmp(plan->pools[prefix->pool].name, pool_name) == 0;
	}
	return false;
}

// Whether every key belongs to the same pool in both plans. If not, the new rules cannot be used
// before a restart: they would apply to keys that they were not written for.
static bool assign_keys_alike(const struct pool_plan *running, const struct pool_plan *fresh) {
	for (size_t i = 0; i < running->prefix_count; i++)
		if (!has_prefix(fresh, &running->prefixes[i],
				running->pools[running->prefixes[i].pool].name))
			return false;
	return running->prefix_count == fresh->prefix_count;
}

static int prepare(struct reload *reload, const struct server *server, struct error *error) {
	const struct control_settings *running = server->settings;
	struct control_settings *fresh = &reload->fresh;
	int status = control_settings_reload(fresh, running, NULL, error);
	if (status == 0)
		status = udp_acl_init(&reload->acl, &fresh->udp, &server->udp_networks, error);
	if (status == 0)
		status = process_fit_connections(&running->serving, fresh->serving.connection_limit,
						 0, &reload->connection_limit, error);
	if (status < 0)
		return status;
	// The new --buffer-limit may have been chosen for a smaller --max-item-size, which takes a
	// restart. It must still hold two values of the size that is in force.
	fresh->serving.buffer_limit_bytes =
		MAX(fresh->serving.buffer_limit_bytes, 2 * running->cache.value_limit_bytes);
	reload->same_pools = assign_keys_alike(&running->cache.plan, &fresh->cache.plan);
	if (!reload->same_pools)
		fresh->cache.plan = cache_settings(server->service.cache)->plan;
	return 0;
}

static void copy_reloadable(struct control_settings *target, const struct control_settings *fresh) {
	for (size_t i = 0; i < control_options.row_count; i++) {
		const struct option_row *row = &control_options.rows[i];
		if (control_option_is_reloadable(row))
			memcpy((char *)target + row->offset, (const char *)fresh + row->offset,
			       option_field_bytes(row));
	}
	// No row names these two, which follow from the text of cold-after.
	target->cache.cold_after_s = fresh->cache.cold_after_s;
	target->cache.cold_after_lost_delete = fresh->cache.cold_after_lost_delete;
}

// The cache has settings of its own, since an adopted store may not be of the size that was asked.
static void retune_cache(struct cache *cache, const struct control_settings *fresh) {
	struct control_settings retuned = {.cache = *cache_settings(cache)};
	copy_reloadable(&retuned, fresh);
	cache_retune(cache, &retuned.cache, &fresh->cache.plan);
}

// Moves what the server keeps out of `reload`, so that the caller can free the rest.
static void apply(struct reload *reload, struct server *server) {
	ASSERT(server->maintenance->work_lock.pausing); // which is paused last
	copy_reloadable(server->settings, &reload->fresh);
	server->settings->has_dataplane_section = reload->fresh.has_dataplane_section;
	server->front.connection_limit = reload->connection_limit;
	server_apply_settings(server);
	retune_cache(server->service.cache, &reload->fresh);

	udp_acl_free(&server->acl);
	server->acl = reload->acl;
	reload->acl.throttle = NULL;
	udp_acl_publish(&server->acl, &server->settings->udp, cache_store(server->service.cache));
	config_free(&server->reloaded_config);
	server->reloaded_config = reload->fresh.config;
	reload->fresh.config = (struct config){0};
}

static void for_each_thread(struct server *server, void (*act)(struct server_thread *thread)) {
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		act(&server->workers[i].thread);
	act(server->handoffs);
	act(server->monitoring);
	// This thread is paused last, since a write may be waiting for memory that it reclaims.
	act(server->maintenance);
}

static int reload_from_file(struct reload *reload, struct server *server, struct error *error) {
	int status = prepare(reload, server, error);
	if (status < 0)
		return status;
	for_each_thread(server, thread_pause);
	apply(reload, server);
	for_each_thread(server, thread_unpause);
	// A worker that sleeps without a timeout would never see a new --idle-timeout.
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		event_loop_wake(&server->workers[i].loop);
	// The reloadable keys now agree, so any difference that is left takes a restart.
	options_report_changes(&control_options, (const char *const[]){NULL}, server->settings,
			       &reload->fresh);
	report_pools(&server->settings->cache.plan, reload);
	return 0;
}

void reload_run(struct server *server) {
	if (server->settings->config_path == NULL) {
		if (server->front.security == NULL)
			log_warning("SIGHUP has no effect without --config");
		return;
	}
	struct reload reload = {0};
	struct error error;
	sd_notify(false, "RELOADING=1");
	server->front.reload_failed = reload_from_file(&reload, server, &error) < 0;
	if (server->front.reload_failed) {
		log_error("%s; the old settings stay in force", error.text);
	} else {
		log_info("reloaded %s", server->settings->config_path);
		last_good_reloaded(server->settings->config_location);
	}
	udp_acl_free(&reload.acl);
	control_settings_free(&reload.fresh);
	sd_notify(false, "READY=1");
}
