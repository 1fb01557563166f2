// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/command.h"

#define COMMAND_ROW(enumerator, name, ...) {{name, sizeof(name) - 1}, __VA_ARGS__},
const struct command_row command_table[COMMAND_UNKNOWN + 1] = {COMMANDS(COMMAND_ROW)};

enum command command_find(struct span name) {
	enum command command = 0;
	while (command < COMMAND_UNKNOWN && !span_equal(command_table[command].name, name))
		command++;
	return command;
}
