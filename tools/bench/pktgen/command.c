// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane pktgen`: what Pktgen-DPDK needs to load a server with gets.

#include "bench/bench.h"
#include "bench/pktgen/capture.h"
#include "bench/pktgen/rss.h"
#include "bench/workload.h"
#include "common/topology/cpus.h"
#include "steps_script.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#define QUEUE_PORT_LIMIT 256

// clang-format off
static const struct option_row rows[] = {
	COMMON_ROWS,
	WORKLOAD_ROWS,
	TARGET_ROWS,
	{"source-mac", 0, OPTION_TEXT, SETTING(source_mac), "MAC",
	 .help = "the Ethernet address of Pktgen's port, which replies go to"},
	{"queues", 'q', OPTION_NUMBER, SETTING(queues), "COUNT", "1", 1, CPU_LIST_LIMIT,
	 "how many queues the server polls"},
	{"ports", 0, OPTION_NUMBER, SETTING(ports), "COUNT", "64", 1, QUEUE_PORT_LIMIT,
	 "source ports for each queue"},
	{"rss-key", 0, OPTION_TEXT, SETTING(rss_key), "HEX",
	 .help = "the RSS key of the server's NIC, if it is not the usual 6d5a56da..."},
	{"packets", 0, OPTION_NUMBER, SETTING(packets), "COUNT", "100000", 1, 100000000,
	 "gets in the pcap, which Pktgen repeats"},
	{"rate", 'r', OPTION_NUMBER, SETTING(rate), "GETS", "10000000", 1, 1000000000,
	 "gets a second in the last step"},
	{"steps", 0, OPTION_NUMBER, SETTING(steps), "COUNT", "10", 1, 100, "even steps up to that rate"},
	SECONDS_ROW("5", "how long each step sends"),
};
// clang-format on

struct kit {
	struct bench *bench;
	const char *name;
	struct capture capture;
	struct load *load;
	uint16_t ports[CPU_LIST_LIMIT * QUEUE_PORT_LIMIT];
};

// Any byte may be in it, so all but the plainest are written as numbers.
static void write_lua_text(FILE *file, const char *name, const char *text, const char *suffix) {
	fprintf(file, "local %s = \"", name);
	for (const unsigned char *next = (const unsigned char *)text; *next != '\0'; next++)
		if (*next >= ' ' && *next <= '~' && *next != '"' && *next != '\\')
			fputc(*next, file);
		else
			fprintf(file, "\\%03u", *next);
	fprintf(file, "%s\"\n", suffix);
}

static void write_script(struct kit *kit, FILE *file) {
	const struct bench_settings *settings = &kit->bench->settings;
	fputs("-- Written by `memlane pktgen`. Steps the rate of a pcap of gets, and records each "
	      "step.\n\n",
	      file);
	write_lua_text(file, "server", settings->server, "");
	write_lua_text(file, "results", kit->name, ".csv");
	fprintf(file, "local top_rate, steps, step_ms = %" PRIu64 ", %" PRIu64 ", %.0f\n",
		settings->rate, settings->steps, settings->seconds * 1000);
	fprintf(file, "local frame_bytes = %" PRIu64 "\n\n%s",
		kit->capture.frame_bytes / settings->packets, STEPS_SCRIPT);
}

static void write_capture(struct kit *kit, FILE *file) {
	capture_write(&kit->capture, kit->load, file);
}

static int write_file(struct kit *kit, const char *suffix, void (*write)(struct kit *, FILE *),
		      struct error *error) {
	char path[PATH_MAX + 8];
	snprintf(path, sizeof(path), "%s.%s", kit->name, suffix);
	FILE *file = fopen(path, "we");
	if (file == NULL)
		return error_set(error, -errno, "cannot write %s: %s", path, strerror(errno));
	write(kit, file);
	bool failed = ferror(file);
	if (fclose(file) != 0 || failed)
		return error_set(error, -EIO, "cannot write %s: %s", path, strerror(errno));
	json_object_set_new(kit->bench->report, suffix, json_string(path));
	return 0;
}

static int plan_capture(struct kit *kit, struct error *error) {
	const struct bench_settings *settings = &kit->bench->settings;
	struct capture *capture = &kit->capture;
	*capture = (struct capture){
		.flow.port_count = 1,
		.packet_count = settings->packets,
		.ports = kit->ports,
		.port_count = (unsigned)(settings->queues * settings->ports),
	};
	struct rss_key key;
	int status = flow_aim(&capture->flow, settings, error);
	if (status == 0)
		status = endpoint_parse_mac(&capture->flow.source, "--source-mac",
					    settings->source_mac, error);
	if (status == 0)
		status = rss_key_parse(
			&key, settings->rss_key != NULL ? settings->rss_key : RSS_USUAL_KEY, error);
	return status < 0 ? status
			  : rss_pick_ports(&key, capture->flow.source, &capture->flow.target,
					   (unsigned)settings->queues, kit->ports,
					   capture->port_count, error);
}

static int write_kit(struct kit *kit, struct error *error) {
	struct load_plan plan = workload_plan(kit->bench);
	kit->load = load_create(&plan);
	if (kit->load == NULL)
		return error_set(error, -ENOMEM, "no memory for the load; lower --multiget");
	int status = write_file(kit, "pcap", write_capture, error);
	load_destroy(kit->load);
	return status < 0 ? status : write_file(kit, "lua", write_script, error);
}

static int run(struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	struct kit kit = {bench, .name = settings->operand != NULL ? settings->operand : "gets"};
	// The script puts it between a shell's quotes.
	if (strchr(settings->server, '\'') != NULL)
		return error_set(error, -EINVAL, "--server takes HOST:PORT");
	if (settings->rate < settings->steps)
		return error_set(error, -EINVAL, "the first step would send nothing; raise --rate");
	int status = workload_resolve(bench, error);
	if (status == 0)
		status = plan_capture(&kit, error);
	if (status == 0)
		status = workload_preload(bench, error);
	if (status == 0)
		status = write_kit(&kit, error);
	report_count(bench->report, "packets", settings->packets);
	report_count(bench->report, "source_ports", kit.capture.port_count);
	report_count(bench->report, "keys_stored", bench->pipeline.tally.writes);
	return status;
}

int pktgen_main(int argc, char **argv) {
	static const struct scenario scenario = {
		{"memlane pktgen", "[NAME]",
		 "Store a workload's keys, and write its gets to NAME.pcap and a Pktgen-DPDK "
		 "script to\n"
		 "NAME.lua. NAME is `gets` by default. With that script Pktgen steps the rate, and "
		 "writes\n"
		 "NAME.csv:\n"
		 "  pktgen EAL-ARGUMENTS -- -m 1.0 -s 0:NAME.pcap -f NAME.lua",
		 rows, ARRAY_LENGTH(rows)},
		run,
	};
	return bench_run(&scenario, argc, argv, NULL);
}
