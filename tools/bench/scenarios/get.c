// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/fleet.h"
#include "common/base/log.h"

#include <errno.h>
#include <inttypes.h>

static const struct option_row rows[] = {
	FLEET_ROWS,
	SECONDS_ROW("2", "how long to send"),
	{"rate", 'r', OPTION_NUMBER, SETTING(rate), "GETS", NULL, 1, 1000000000,
	 "open loop: send this many a second in all, and time each from when it was due"},
	{"unchecked", 0, OPTION_FLAG, SETTING(unchecked),
	 .help = "DPDK: repeat one get and only count the replies, to find a link's limit"},
};

static void report_rates(json_t *report, const struct fleet *fleet) {
	const struct bench_settings *settings = &fleet->bench->settings;
	const struct load_tally *tally = &fleet->tally;
	double keys = (double)tally->keys, sent = (double)tally->sent, sets = (double)fleet->sets;
	report_count(report, "gets_per_second",
		     (uint64_t)((double)tally->answered / fleet->seconds));
	report_count(report, "keys_per_second", (uint64_t)(keys / fleet->seconds));
	if (settings->rate > 0)
		report_count(report, "offered_per_second", fleet_offered_rate(fleet));
	if (settings->write_share > 0) {
		report_count(report, "sets_per_second", (uint64_t)(sets / fleet->seconds));
		json_object_set_new(report, "write_share", report_ratio(sets, sets + sent));
	}
	json_object_set_new(report, "hit_ratio", report_ratio((double)tally->hits, keys));
	json_object_set_new(report, "loss_ratio", report_ratio((double)tally->lost, sent));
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

static int run_checked(struct bench *bench, struct fleet *fleet, struct error *error) {
	int status = fleet_run(fleet, bench->settings.rate, error);
	if (status < 0)
		return status;
	report_rates(bench->report, fleet);
	report_outcomes(bench->report, &fleet->tally);
	fleet_warn_of_misses(fleet);
	if (!fleet_kept_pace(fleet, bench->settings.rate))
		log_warning("only %" PRIu64 " gets a second were sent, and latency includes their "
			    "wait; lower --rate or give more --cores",
			    fleet_offered_rate(fleet));
	return 0;
}

static int run_unchecked(struct bench *bench, const struct member *member) {
	uint64_t replies = bench->dpdk->count_replies(member->transport, member->load);
	report_count(bench->report, "unchecked_datagrams_per_second",
		     (uint64_t)((double)replies / bench->settings.seconds));
	if (replies == 0)
		error_describe(&bench->fault, "no get was answered; check --target and the link");
	return 0;
}

static int run(struct bench *bench, struct error *error) {
	if (bench->settings.unchecked && bench->settings.cores != NULL)
		return error_set(error, -EINVAL, "--unchecked has one load; pin it with taskset");
	struct fleet fleet;
	int status = fleet_open(&fleet, bench, error);
	if (status == 0)
		status = bench->settings.unchecked ? run_unchecked(bench, fleet.members)
						   : run_checked(bench, &fleet, error);
	fleet_close(&fleet);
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
