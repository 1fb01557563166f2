// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The `memlane` command: runs the subcommand that its first argument names.

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/base/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command {
	const char *name;
	const char *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
#define COMMAND_ROW(name, summary) {#name, summary, name##_main},
	MEMLANE_COMMANDS(COMMAND_ROW)};

static void print_usage(FILE *stream) {
	fprintf(stream, "Usage: memlane COMMAND [OPTION]...\n\n");
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
		fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fprintf(stream, "\nEach command takes --help.\n");
}

int main(int argc, char **argv) {
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
		if (strcmp(argv[1], commands[i].name) == 0)
			return commands[i].run(argc - 1, argv + 1);
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0) {
		printf("memlane " MEMLANE_VERSION "\n");
		return EXIT_SUCCESS;
	}
	log_error("'%s' is not a command; see memlane --help", option_name_of(argv[1]).text);
	return EXIT_USAGE;
}
