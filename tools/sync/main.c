// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/daemon.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define EXIT_USAGE 2
#define EXIT_CHANGES_LOST 3

static int run(const struct sync_settings *settings, struct error *error) {
	if (settings->print_version) {
		puts("memlane-sync " MEMLANE_VERSION);
		return 0;
	}
	struct memlane_error cause;
	struct memlane_config *cluster = memlane_config_load(settings->cluster_path, &cause);
	if (cluster == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	int status = 0;
	if (settings->check_config)
		sync_settings_print(settings);
	else
		status = daemon_run(settings, cluster, error);
	memlane_config_free(cluster);
	return status;
}

int main(int argc, char **argv) {
	struct sync_settings settings;
	struct error error;
	int status = sync_settings_load(&settings, argc, argv, &error);
	if (status == 0)
		status = run(&settings, &error);
	if (status < 0)
		log_error("%s", error.text);
	sync_settings_free(&settings);
	if (status == -EINVAL || status == -ENODATA)
		return status == -EINVAL ? EXIT_USAGE : EXIT_CHANGES_LOST;
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
