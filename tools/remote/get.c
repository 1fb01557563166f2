// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/log.h"
#include "memlane/commands.h"

int command_get(UNUSED int argc, UNUSED char **argv) {
	log_error("get is not built yet");
	return EXIT_USAGE;
}
