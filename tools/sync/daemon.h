// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The daemon's threads: the source's, the scanner's, the keeper of the position file, and the main
// one, which talks to the caches.

#pragma once

#include "sync/settings.h"

#include <memlane.h>

// Runs until a signal, the end of --drain, or a failure. Of those, -EINVAL needs a change to some
// setting, and -ENODATA means that changes are lost.
int daemon_run(const struct sync_settings *settings, const struct memlane_config *cluster,
	       struct error *error);
