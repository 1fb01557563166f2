// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/plot.h"

#include "common/base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char drawing[] =
	"set terminal svg size 720,420 background 'white'\n"
	"set xlabel 'Gets answered a second'\n"
	"set ylabel 'Latency, microseconds'\n"
	"set format x '%.1s%c'\n"
	"set xrange [0:*]\n"
	"set logscale y\n"
	"set grid\n"
	"set key top left\n"
	"plot for [i=1:3] $steps using 1:i+1 with linespoints title word('p50 p99 p99.9', i)\n";

static void write_script(FILE *script, const json_t *steps) {
	static const char *const columns[] = {"gets_per_second", "latency_p50_us", "latency_p99_us",
					      "latency_p99.9_us"};
	fputs("$steps << END\n", script);
	for (size_t row = 0; row < json_array_size(steps); row++) {
		const json_t *step = json_array_get(steps, row);
		for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
			fprintf(script, "%g ",
				json_number_value(json_object_get(step, columns[i])));
		fputc('\n', script);
	}
	fprintf(script, "END\n%s", drawing);
}

// The path is gnuplot's standard output, and so never part of a script.
static int run_gnuplot(FILE *script, int output, struct error *error) {
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(script), STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	char name[] = "gnuplot";
	pid_t child;
	int status,
		code = posix_spawnp(&child, name, &actions, NULL, (char *[]){name, NULL}, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (code != 0)
		return error_set(error, -code, "--plot needs gnuplot: %s; install gnuplot-nox",
				 strerror(code));
	if (waitpid(child, &status, 0) < 0 || status != 0)
		return error_set(error, -EIO, "gnuplot failed; its message is above");
	return 0;
}

// With no steps, the file keeps what it holds.
int plot_write(const char *path, const json_t *steps, struct error *error) {
	int output =
		open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (steps != NULL ? O_TRUNC : 0), 0666);
	if (output < 0)
		return error_set(error, -errno, "cannot write %s: %s", path, strerror(errno));
	FILE *script = tmpfile();
	if (script == NULL) {
		close(output);
		return error_set(error, -errno, "cannot make a temporary file: %s",
				 strerror(errno));
	}
	if (steps != NULL)
		write_script(script, steps);
	rewind(script);
	int status = run_gnuplot(script, output, error);
	fclose(script);
	close(output);
	return status;
}

int plot_check(const char *path, struct error *error) {
	struct stat file;
	bool is_new = lstat(path, &file) < 0 && errno == ENOENT;
	int status = plot_write(path, NULL, error);
	if (is_new)
		unlink(path);
	return status;
}
