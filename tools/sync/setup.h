// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// All that the daemon loads at its start and at each reload: its own file and the cluster file.

#pragma once

#include "sync/delivery/source.h"

struct setup {
	struct sync_settings settings;
	// These are NULL for --version.
	const struct source_driver *driver;
	struct memlane_config *cluster;
	struct memlane_client *client;
};

// NULL on failure.
struct setup *setup_load(int argc, char **argv, struct error *error);
// Also of NULL.
void setup_free(struct setup *setup);

// -EINVAL if `next` changes what only a restart can.
int setup_may_follow(const struct setup *setup, const struct setup *next, struct error *error);

// Records where the cluster file puts keys, beside the position file, whose lock the caller holds.
int setup_remember_placement(struct setup *setup, struct error *error);

// Checks the source and logs what it finds. -EINVAL if any of that is more than advice. The caller
// frees the findings.
int setup_check_source(const struct setup *setup, struct findings *findings, struct error *error);
