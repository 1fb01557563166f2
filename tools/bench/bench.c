// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/log.h"
#include "memlane/commands.h"

int command_bench(UNUSED int argc, UNUSED char **argv) {
	log_error("bench is not built yet");
	return EXIT_USAGE;
}
