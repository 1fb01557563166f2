// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Everything that can fail comes first, so that a bad file changes nothing. The settings are then
// replaced while all other threads are paused, as server.h describes. The keys that can be reloaded
// are those with RELOAD in common/config/control_options.h.

#include "server/reload.h"

#include "cache/inspect.h"
#include "common/base/assertions.h"
#include "common/base/options.h"
#include "common/config/last_good.h"
#include "common/server/process.h"
#include "server/pause.h"
#include "server/worker.h"
#include "stats/stats.h"

#include <errno.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

struct reload {
	struct control_settings fresh;
	struct udp_acl acl;
	uint64_t connection_limit;
	struct cache_settings cache;
};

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

// The cache has settings of its own, and a size that cache_memlimit may have given it. That size
// stays unless memory-limit has changed, so that a reload for another reason evicts nothing.
static void choose_cache_settings(struct reload *reload, const struct server *server) {
	struct cache *cache = server->service.cache;
	struct control_settings chosen = {.cache = *cache_settings(cache)};
	struct memory_report memory = cache_memory_report(cache);
	copy_reloadable(&chosen, &reload->fresh);
	chosen.cache.plan = reload->fresh.cache.plan;
	if (chosen.cache.size_bytes == server->settings->cache.size_bytes) {
		if (memory.resize_failed)
			cache_settings_take_size(&chosen.cache, memory.wanted_bytes);
		chosen.cache.size_bytes = memory.wanted_bytes;
	}
	reload->cache = chosen.cache;
}

// Moves what the server keeps out of `reload`, so that the caller can free the rest.
static void apply(struct reload *reload, struct server *server) {
	ASSERT(server->maintenance->work_lock.pausing); // which is paused last
	copy_reloadable(server->settings, &reload->fresh);
	server->settings->has_dataplane_section = reload->fresh.has_dataplane_section;
	server->front.connection_limit = reload->connection_limit;
	server_apply_settings(server);
	// The reloadable keys now agree, so any difference that is left takes a restart.
	server->pending = options_report_changes(&control_options, (const char *const[]){NULL},
						 server->settings, &reload->fresh);

	udp_acl_free(&server->acl);
	server->acl = reload->acl;
	reload->acl.throttle = NULL;
	udp_acl_publish(&server->acl, &server->settings->udp, cache_store(server->service.cache));
	config_free(&server->reloaded_config);
	server->reloaded_config = reload->fresh.config;
	reload->fresh.config = (struct config){0};
}

// The caller holds change_lock, which keeps the store's geometry as it is during the check.
static int check_and_apply(struct reload *reload, struct server *server, struct error *error) {
	choose_cache_settings(reload, server);
	int status = cache_check_change(server->main_worker, &reload->cache, error);
	if (status < 0)
		return status;
	pause_threads(server);
	// A client may have sent cache_memlimit meanwhile.
	choose_cache_settings(reload, server);
	status = cache_change(server->service.cache, &reload->cache, error);
	if (status > 0)
		stats_reset_pools(server->service.stats);
	if (status >= 0)
		apply(reload, server);
	unpause_threads(server);
	return status;
}

static int reload_from_file(struct reload *reload, struct server *server, struct error *error) {
	int status = prepare(reload, server, error);
	if (status < 0)
		return status;
	pthread_mutex_lock(&server->change_lock);
	status = check_and_apply(reload, server, error);
	pthread_mutex_unlock(&server->change_lock);
	// A worker that sleeps without a timeout would never see a new --idle-timeout.
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		event_loop_wake(&server->workers[i].loop);
	return status;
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
