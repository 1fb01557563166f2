// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/log.h"
#include "bench/datagram.h"
#include "bench/scenario.h"
#include "bench/sockets.h"

#include <errno.h>
#include <inttypes.h>

#define MULTIGET_LIMIT 1024

// clang-format off
static const struct option_row rows[] = {
	COMMON_ROWS,
	{"transport", 't', OPTION_CHOICE, SETTING(transport), TRANSPORT_CHOICES, "udp",
	 .help = "how gets travel; the keys are always stored over TCP"},
	SECONDS_ROW("2", "how long to send"),
	KEYS_ROW("100000", UINT32_MAX),
	LENGTH_ROWS("32"),
	SIZES_ROW("fixed"),
	{"multiget", 'm', OPTION_NUMBER, SETTING(multiget), "KEYS", "1", 1, MULTIGET_LIMIT,
	 "keys in each get"},
	{"window", 'w', OPTION_NUMBER, SETTING(window), "GETS", "64", 1, LOAD_REQUEST_LIMIT / 2,
	 "closed loop: how many gets are kept unanswered"},
	{"rate", 'r', OPTION_NUMBER, SETTING(rate), "GETS", NULL, 1, 1000000000,
	 "open loop: send this many a second, and time each from when it was due"},
	{"timeout-ms", 0, OPTION_NUMBER, SETTING(timeout_ms), "MILLISECONDS", "250", 1, 60000,
	 "when a get over UDP counts as lost"},
	{"seed", 0, OPTION_NUMBER, SETTING(seed), "NUMBER", "1", .help = "picks the order of keys"},
	{"no-preload", 0, OPTION_FLAG, SETTING(no_preload),
	 .help = "use the keys that an earlier run stored, with the same sizes"},
	{"interface", 0, OPTION_TEXT, SETTING(link.interface), "NAME",
	 .help = "DPDK: use this interface, through AF_XDP"},
	LINK_ROWS,
	{"address", 0, OPTION_TEXT, SETTING(link.address), "ADDRESS",
	 .help = "DPDK: send from this address, in place of the interface's"},
	{"target", 0, OPTION_TEXT, SETTING(link.target), "HOST:PORT",
	 .help = "DPDK: send gets here, in place of --server"},
	{"target-mac", 0, OPTION_TEXT, SETTING(link.target_mac), "MAC",
	 .help = "DPDK: the Ethernet address of the server or the next hop"},
	{"unchecked", 0, OPTION_FLAG, SETTING(unchecked),
	 .help = "DPDK: repeat one get and only count the replies, to find a link's limit"},
};
// clang-format on

// Where key lengths vary, each get ends when its datagram is full.
static int check_request_size(const struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	if (settings->transport == TRANSPORT_TCP || bench->dataset.sizes == SIZES_ETC)
		return 0;
	uint32_t key_bytes = bench->dataset.key_bytes;
	size_t most = (FRAME_BODY_BYTES - strlen("get\r\n")) / (key_bytes + 1);
	if (settings->multiget > most)
		return error_set(
			error, -EMSGSIZE,
			"a datagram holds %zu keys of %u bytes; lower --multiget or use TCP", most,
			key_bytes);
	return 0;
}

static int preload(struct bench *bench, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	int status = bench_connect(bench, error);
	if (status == 0)
		status = pipeline_sweep(pipeline, ACTION_WRITE, &bench->dataset, 0,
					bench->settings.keys, error);
	if (status == 0 && pipeline->tally.refused > 0)
		return error_set(error, -EREMOTEIO,
				 "%" PRIu64
				 " keys were not stored; use fewer or smaller values (%s)",
				 pipeline->tally.refused, pipeline->refusal.text);
	return status;
}

static int open_transport(const struct bench *bench, struct transport **transport,
			  struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	if (settings->transport == TRANSPORT_DPDK)
		return bench->dpdk->open_transport(settings, transport, error);
	if (settings->transport == TRANSPORT_TCP)
		return tcp_transport_open(settings->server, transport, error);
	return udp_transport_open(settings->server, transport, error);
}

static struct load_plan plan_load(const struct bench *bench) {
	const struct bench_settings *settings = &bench->settings;
	bool stream = settings->transport == TRANSPORT_TCP;
	return (struct load_plan){
		.dataset = bench->dataset,
		.key_count = settings->keys,
		.keys_per_get = (uint16_t)settings->multiget,
		.window = settings->window,
		.rate = settings->rate,
		.duration_ns = (uint64_t)(settings->seconds * 1e9),
		.timeout_ns = (stream ? REMOTE_TIMEOUT_S * 1000UL : settings->timeout_ms) * 1000000,
		.seed = settings->seed,
	};
}

static void report_rates(json_t *report, const struct load *load) {
	const struct load_tally *tally = &load->tally;
	uint64_t end_ns = MAX(load->last_reply_ns, load->start_ns + load->plan.duration_ns);
	double seconds = (double)(end_ns - load->start_ns) / 1e9;
	double keys = (double)tally->keys;
	report_count(report, "gets_per_second", (uint64_t)((double)tally->answered / seconds));
	report_count(report, "keys_per_second", (uint64_t)(keys / seconds));
	if (load->plan.rate > 0)
		report_count(
			report, "offered_per_second",
			(uint64_t)((double)tally->sent * 1e9 / (double)load->plan.duration_ns));
	json_object_set_new(report, "hit_ratio", report_ratio((double)tally->hits, keys));
	json_object_set_new(report, "loss_ratio",
			    report_ratio((double)tally->lost, (double)tally->sent));
}

static void report_outcomes(json_t *report, const struct load_tally *tally) {
	report_count(report, "sent", tally->sent);
	report_count(report, "answered", tally->answered);
	report_count(report, "lost", tally->lost);
	report_count(report, "refused", tally->refused);
	report_count(report, "wrong", tally->wrong);
	report_count(report, "stray_datagrams", tally->stray);
	if (tally->answered > 0)
		report_latencies(report, &tally->latency_ns);
}

static void judge(struct bench *bench, const struct load *load) {
	const struct load_tally *tally = &load->tally;
	progress_clear(&bench->progress);
	if (tally->refused > 0)
		log_warning("the server answered '%s'", load->refusal_sample.text);
	if (tally->wrong > 0)
		error_describe(&bench->fault, "%" PRIu64 " wrong replies; the first, from '%s'",
			       tally->wrong, load->wrong_sample.text);
	else if (tally->answered == 0 && tally->refused > 0)
		error_describe(&bench->fault, "the server refused every get");
	else if (tally->answered == 0)
		error_describe(&bench->fault,
			       "no get was answered; check that the server has UDP on (-U) and "
			       "allows this host, or use --transport tcp");
}

static int run_checked(struct bench *bench, struct load *load, struct transport *transport,
		       struct error *error) {
	int status = load_run(load, transport, &bench->progress, error);
	if (status == 0) {
		report_rates(bench->report, load);
		report_outcomes(bench->report, &load->tally);
		judge(bench, load);
	}
	return status;
}

static int run_unchecked(struct bench *bench, struct load *load, struct transport *transport) {
	uint64_t replies = bench->dpdk->count_replies(transport, load);
	report_count(bench->report, "unchecked_datagrams_per_second",
		     (uint64_t)((double)replies / bench->settings.seconds));
	if (replies == 0)
		error_describe(&bench->fault, "no get was answered; check --target and the link");
	return 0;
}

static int measure(struct bench *bench, struct transport *transport, struct error *error) {
	struct load_plan plan = plan_load(bench);
	struct load *load = load_create(&plan);
	if (load == NULL)
		return error_set(error, -ENOMEM, "no memory for the load; lower --multiget");
	int status = bench->settings.unchecked ? run_unchecked(bench, load, transport)
					       : run_checked(bench, load, transport, error);
	load_destroy(load);
	return status;
}

static int check_settings(const struct bench *bench, struct error *error) {
	const struct link_settings *link = &bench->settings.link;
	if (bench->settings.seconds < 0.001)
		return error_set(error, -EINVAL, "--seconds takes 0.001 or more");
	if (bench->settings.transport == TRANSPORT_DPDK && bench->dpdk == NULL)
		return bench_require_dpdk(bench, error);
	if (bench->settings.transport != TRANSPORT_DPDK &&
	    (link->interface || link->vdev || link->address || link->target || link->target_mac ||
	     link->eal.count > 0 || bench->settings.unchecked))
		return error_set(error, -EINVAL, "the options for DPDK need --transport dpdk");
	return check_request_size(bench, error);
}

static int run(struct bench *bench, struct error *error) {
	struct transport *transport;
	int status = check_settings(bench, error);
	if (status == 0)
		status = open_transport(bench, &transport, error);
	if (status != 0)
		return status;
	if (!bench->settings.no_preload)
		status = preload(bench, error);
	if (status == 0)
		status = measure(bench, transport, error);
	transport->close(transport);
	return status;
}

#define SCENARIO_LINE(name, summary) "\n  " #name ": " summary

// clang-format off
const struct scenario scenario_get = {
	{"memlane bench [SCENARIO]", NULL,
	 "Load any memcached and check every reply. Exits with 1 if the server did wrong, and\n"
	 "with 2 on an error. Each scenario takes --help; the options below are the first one's.\n"
	 BENCH_SCENARIOS(SCENARIO_LINE),
	 rows, ARRAY_LENGTH(rows)},
	run,
};
// clang-format on
