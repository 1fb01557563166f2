// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/abi.h"
#include "libmemlane/topology/topology.h"

#include <stdlib.h>
#include <unistd.h>

static int use_spool(struct memlane_config *config, const char *directory, struct error *error) {
	if (access(directory, W_OK | X_OK) < 0)
		return error_set(error, -errno, "cannot use the spool directory %s: %m", directory);
	char *copy = strdup(directory);
	if (copy == NULL)
		return out_of_memory(error);
	free(config->spool_directory);
	config->spool_directory = copy;
	return 0;
}

bool memlane_config_use_spool(struct memlane_config *config, const char *directory,
			      struct memlane_error *public_error) {
	struct error error;
	if (use_spool(config, directory != NULL ? directory : "", &error) == 0)
		return true;
	error_export(public_error, &error);
	return false;
}

size_t config_former_owners(UNUSED const struct memlane_config *config,
			    UNUSED const struct cluster *home, UNUSED struct hashed_key *key,
			    UNUSED const struct endpoint **owners, UNUSED size_t capacity) {
	return 0;
}
