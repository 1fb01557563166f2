// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/bench.h"
#include "bench/scenario.h"
#include "bench/unused_options.h"
#include "common/base/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

// A key keeps room for a number of 64 bits.
#define PREFIX_TEXT_LIMIT_BYTES (KEY_LIMIT_BYTES - 2 * KEY_DIGITS)

static const struct scenario_row {
	const char *name;
	const struct scenario *scenario;
} scenarios[] = {
#define SCENARIO_ROW(name, summary) {#name, &scenario_##name},
	BENCH_SCENARIOS(SCENARIO_ROW)};

static const struct scenario *find_scenario(const char *name) {
	for (size_t i = 0; i < ARRAY_LENGTH(scenarios); i++)
		if (strcmp(name, scenarios[i].name) == 0)
			return scenarios[i].scenario;
	return NULL;
}

static const struct scenario *default_scenario(int argc, char **argv) {
	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], "-c") == 0 ||
		    span_starts_with(span_of(argv[i]), SPAN("--cluster")))
			return &scenario_cluster;
	return scenarios[0].scenario;
}

static int describe_dataset(struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	struct span prefix = span_of(settings->prefix);
	if (prefix.length > PREFIX_TEXT_LIMIT_BYTES || strpbrk(prefix.data, " \r\n") != NULL)
		return error_set(error, -EINVAL,
				 "--prefix takes up to %d bytes with no space or line end",
				 PREFIX_TEXT_LIMIT_BYTES);
	uint64_t key_bytes = MAX(settings->key_bytes, prefix.length + KEY_DIGITS);
	bench->dataset = (struct dataset){
		.prefix = prefix,
		.sizes = (enum sizes)settings->sizes,
		.key_bytes = (uint32_t)key_bytes,
		.value_bytes = (uint32_t)settings->value_bytes,
	};
	return 0;
}

static int parse_and_run(struct bench *bench, const struct scenario *scenario, int argc,
			 char **argv, struct error *error) {
	bool named = scenario == NULL && argc > 1 && argv[1][0] != '-';
	if (scenario == NULL)
		scenario = named ? find_scenario(argv[1]) : default_scenario(argc, argv);
	if (scenario == NULL)
		return error_set(error, -EINVAL, "'%s' is not a scenario; see memlane bench --help",
				 argv[1]);
	argc -= named;
	argv += named;
	options_set_defaults(&scenario->options, &bench->settings);
	struct command_line line;
	int first = options_scan((const struct option_table *[]){&scenario->options, NULL}, argc,
				 argv, &line, error);
	if (first < 0)
		return first;
	if (argc - first > 1)
		return error_set(error, -EINVAL, "usage: %s [OPTION]... %s",
				 scenario->options.command, scenario->options.operands);
	bench->settings.operand = argv[first];
	int status = options_apply(&line, &scenario->options, &bench->settings, error);
	if (status == 0)
		status = describe_dataset(bench, error);
	if (status == 0)
		status = unused_options_refuse(bench, &line, error);
	return status < 0 ? status : scenario->run(bench, error);
}

static int conclude(const struct bench *bench) {
	report_print(bench->report, bench->settings.json);
	if (fflush(stdout) != 0) {
		log_error("cannot write the report: %s", strerror(errno));
		return EXIT_USAGE;
	}
	if (bench->fault.text[0] == '\0')
		return EXIT_SUCCESS;
	log_error("%s", bench->fault.text);
	return EXIT_FAILURE;
}

int bench_run(const struct scenario *scenario, int argc, char **argv,
	      const struct dpdk_services *dpdk) {
	struct bench bench = {
		.settings.write_share = WRITE_SHARE_NOT_GIVEN,
		.dpdk = dpdk,
		.arguments = argv,
		.progress = progress_start(),
		.pipeline.remote.socket = -1,
		.report = json_object(),
	};
	struct error error;
	int status = parse_and_run(&bench, scenario, argc, argv, &error);
	progress_clear(&bench.progress);
	if (status < 0)
		log_error("%s", error.text);
	status = status < 0 ? EXIT_USAGE : conclude(&bench);
	pipeline_close(&bench.pipeline);
	json_decref(bench.report);
	return status;
}

int bench_main(int argc, char **argv) {
	return bench_run(NULL, argc, argv, NULL);
}
