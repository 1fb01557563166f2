// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/last_good.h"
#include "server/server.h"

#include <stdlib.h>

#define EXIT_USAGE 2

static int run(struct control_settings *settings, struct error *error) {
	if (settings->print_version)
		puts("memlane-control " MEMLANE_VERSION);
	else if (settings->check_config)
		control_settings_print(settings, stdout);
	else if (server_run(settings, error) < 0)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
	struct control_settings settings;
	struct error error;
	bool usable = control_settings_load(&settings, NULL, argc, argv, &error) == 0;
	int status = usable ? run(&settings, &error) : EXIT_USAGE;
	if (status != EXIT_SUCCESS) {
		log_error("%s", error.text);
		// systemd restarts a unit after a failure, but not after a mistake in its settings.
		if (last_good_try_next(settings.config_path))
			status = EXIT_FAILURE;
	}
	control_settings_free(&settings);
	return status;
}
