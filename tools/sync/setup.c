// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/setup.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

static const struct source_driver *const drivers[SOURCE_KINDS] = {
	[SOURCE_MARIADB] = &binlog_driver,
	[SOURCE_MYSQL] = &binlog_driver,
	[SOURCE_POSTGRESQL] = &postgresql_driver,
	[SOURCE_KAFKA] = &kafka_driver,
};

static int open_cluster(struct setup *setup, struct error *error) {
	// A server starts empty after a crash, unless its clients have promised to send it the
	// deletes that it missed. Our queues and the position file keep that promise.
	static const char *const client_settings[] = {"replays-deletes=yes", NULL};
	struct memlane_error cause;
	setup->driver = drivers[setup->settings.source];
	setup->cluster = memlane_config_load(setup->settings.cluster_path, &cause);
	setup->client = memlane_client_open(
		setup->cluster, MEMLANE_CLIENT_OPTIONS(.settings = client_settings), &cause);
	return setup->client != NULL ? 0 : error_set(error, -EINVAL, "%s", cause.text);
}

struct setup *setup_load(int argc, char **argv, struct error *error) {
	struct setup *setup = calloc(1, sizeof(*setup));
	int status = setup != NULL ? sync_settings_load(&setup->settings, argc, argv, error)
				   : error_set(error, -ENOMEM, "out of memory");
	if (status == 0 && !setup->settings.print_version)
		status = open_cluster(setup, error);
	if (status == 0)
		return setup;
	setup_free(setup);
	return NULL;
}

void setup_free(struct setup *setup) {
	if (setup == NULL)
		return;
	if (setup->client != NULL)
		memlane_client_close(setup->client);
	memlane_config_free(setup->cluster);
	sync_settings_free(&setup->settings);
	free(setup);
}

int setup_may_follow(const struct setup *setup, const struct setup *next, struct error *error) {
	const struct sync_settings *old = &setup->settings, *new = &next->settings;
	const char *const fixed[][3] = {
		{"the source", sync_source_name(old->source), sync_source_name(new->source)},
		{"topic", old->kafka.topic, new->kafka.topic},
		{"position", old->position_path, new->position_path},
		{"metrics", old->metrics_address, new->metrics_address},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(fixed); i++)
		if (strcmp(fixed[i][1] ? fixed[i][1] : "", fixed[i][2] ? fixed[i][2] : "") != 0)
			return error_set(error, -EINVAL, "only a restart can change %s",
					 fixed[i][0]);
	return 0;
}

int setup_remember_placement(struct setup *setup, struct error *error) {
	char directory[PATH_MAX];
	struct memlane_error cause;
	snprintf(directory, sizeof(directory), "%s.history", setup->settings.position_path);
	mkdir(directory, 0755);
	return memlane_config_use_history(setup->cluster, directory, &cause)
		       ? 0
		       : error_set(error, -EIO, "%s", cause.text);
}

int setup_check_source(const struct setup *setup, struct findings *findings, struct error *error) {
	int status = setup->driver->check(&setup->settings, findings, error);
	findings_log(findings);
	if (status < 0 || findings->fault_count == 0)
		return status;
	return error_set(error, -EINVAL, "%s is not ready; mend what is named above",
			 sync_source_name(setup->settings.source));
}
