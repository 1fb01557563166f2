// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/log.h"
#include "memlane/commands.h"

int command_hot(UNUSED int argc, UNUSED char **argv) {
	log_error("hot is not built yet");
	return EXIT_USAGE;
}
