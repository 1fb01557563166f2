// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Chooses a scenario, reads its options, runs it and prints its report. The code has three layers:
//
//   scenario_*.c, pktgen.c       what each scenario does and reports
//   scenario.c, load_threads.c   the set-up and the threads that scenarios share
//   load/                        requests, replies and counts, with no knowledge of options
//
// dpdk/ builds on these to make memlane-load and memlane-feed.so. comparison/ is the Python behind
// tools/benchmark.

#include "bench/bench.h"

#include "bench/scenario.h"
#include "common/base/log.h"
#include "common/base/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

// After the prefix, a key must have space for a number of 64 bits.
#define PREFIX_TEXT_LIMIT_BYTES (KEY_LIMIT_BYTES - 2 * KEY_DIGITS)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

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

// Refuses an option that another option leaves without effect. A run that ignored it would measure
// something other than what was asked for.
static int refuse_unused_options(const struct bench *bench, const struct scenario *scenario,
				 const struct command_line *line, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	bool is_etc = settings->workload == WORKLOAD_ETC;
	bool is_replay = scenario == &scenario_replay;
	const struct {
		bool holds;
		const char *const *names;
		const char *reason;
	} cases[] = {
		{settings->unchecked,
		 NAMES("rate", "workload", "skew", "write-share", "timeout-ms"),
		 "with --unchecked, which repeats one get as fast as it is answered"},
		{settings->workload == WORKLOAD_UNIFORM, NAMES("skew"),
		 "without --workload zipf or etc"},
		{settings->multiget == 1, NAMES("split"), "without --multiget"},
		{query_form_of((enum read_command)settings->request, false).is_split,
		 NAMES("split"), "with mg or lease-get, which always send a command for each key"},
		{settings->rate > 0, NAMES("window"),
		 "with --rate, which sends whatever is unanswered"},
		{settings->transport == TRANSPORT_TCP, NAMES("timeout-ms"),
		 "over TCP, which loses no get"},
		{is_replay && settings->format == TRACE_TWITTER,
		 NAMES("sizes", "key-bytes", "value-bytes"),
		 "on Twitter's traces, which give their own sizes"},
		{is_etc && settings->sizes != SIZES_ETC, NAMES("sizes"),
		 "with --workload etc, which has its own sizes"},
		{is_etc || settings->sizes == SIZES_ETC, NAMES("key-bytes", "value-bytes"),
		 "with etc, which has its own sizes"},
		{settings->key_bytes < bench->dataset.key_bytes, NAMES("key-bytes"),
		 "below the length of --prefix and eight digits"},
	};
	for (const struct given_option *given = line->given; given < line->given + line->count;
	     given++)
		for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
			if (cases[i].holds && option_is_among(given->row, cases[i].names))
				return error_set(error, -EINVAL,
						 "--%s has no effect %s; leave it out",
						 given->row->name, cases[i].reason);
	return 0;
}

int bench_read_options(struct bench *bench, const struct scenario *scenario, int argc, char **argv,
		       struct error *error) {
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
	return status < 0 ? status : refuse_unused_options(bench, scenario, &line, error);
}

#define ONLY_CLUSTER "give memlane bench a --cluster FILE with the keys for that in [client]"

// With a NULL `scenario`, the arguments choose one.
static int parse_and_run(struct bench *bench, const struct scenario *scenario, int argc,
			 char **argv, struct error *error) {
	bool named = scenario == NULL && argc > 1 && argv[1][0] != '-';
	if (scenario == NULL)
		scenario = named ? find_scenario(argv[1]) : default_scenario(argc, argv);
	if (scenario == NULL)
		return error_set(error, -EINVAL, "'%s' is not a scenario; see memlane bench --help",
				 argv[1]);
	int status = bench_read_options(bench, scenario, argc - named, argv + named, error);
	if (status == 0 && scenario->connects)
		status = bench_connect(bench, error);
	if (status >= 0)
		status = scenario->run(bench, error);
	if (status == -EREMOTEIO && remote_wants_password(error))
		return error_set(error, status, "%s asks for a password; " ONLY_CLUSTER,
				 bench->settings.server);
	if (status != -ECONNRESET || scenario == &scenario_cluster)
		return status;
	return error_set(error, status,
			 "%s closed the connection; see its log. If it has TLS, " ONLY_CLUSTER,
			 bench->settings.server);
}

// Returns the exit status.
static int print_results(const struct bench *bench) {
	report_print(bench->report, bench->settings.json);
	if (fflush(stdout) != 0) {
		log_error("cannot write the report: %s", strerror(errno));
		return EXIT_USAGE;
	}
	if (bench->server_fault.text[0] == '\0')
		return EXIT_SUCCESS;
	log_error("%s", bench->server_fault.text);
	return EXIT_FAILURE;
}

static int run_command(const struct scenario *scenario, int argc, char **argv,
		       const struct dpdk_calls *dpdk_calls) {
	struct bench bench = {
		.settings.write_share = WRITE_SHARE_NOT_GIVEN,
		.dpdk_calls = dpdk_calls,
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
	status = status < 0 ? EXIT_USAGE : print_results(&bench);
	pipeline_close(&bench.pipeline);
	json_decref(bench.report);
	return status;
}

int bench_main(int argc, char **argv) {
	return run_command(NULL, argc, argv, NULL);
}

int bench_main_with_dpdk(int argc, char **argv, const struct dpdk_calls *dpdk_calls) {
	return run_command(NULL, argc, argv, dpdk_calls);
}

int pktgen_main(int argc, char **argv) {
	return run_command(&scenario_pktgen, argc, argv, NULL);
}
