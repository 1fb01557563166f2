// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/topology/ip.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORD_LIMIT 32

int run_ip(struct error *error, const char *format, ...) {
	char line[256] = "ip ";
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line + strlen(line), sizeof(line) - strlen(line), format, arguments);
	va_end(arguments);
	int failure = error_set(error, -EIO, "cannot set up the network: '%s' failed", line);

	char *words[WORD_LIMIT] = {line};
	char *rest = line;
	for (size_t i = 0; i < WORD_LIMIT - 1; i++)
		words[i] = strtok_r(NULL, " \t", &rest);
	pid_t pid;
	int status;
	if (posix_spawnp(&pid, "ip", NULL, NULL, words, environ) != 0)
		return error_set(error, -ENOENT, "the ip command is missing; install iproute2");
	return waitpid(pid, &status, 0) == pid && status == 0 ? 0 : failure;
}
