// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A closed loop finds the peak. Open loops then climb towards it in even steps, and last close in
// on the highest rate that stays within the bounds.

#include "bench/fleet.h"
#include "bench/plot.h"

#include <math.h>

// A closed loop's window may hold it below what the server can do.
#define TOP_SHARE_OF_PEAK 1.1
#define CLIMB_LIMIT_STEPS 200
#define HALVINGS 3

static const struct option_row rows[] = {
	FLEET_ROWS,
	SECONDS_ROW("1", "how long each step sends"),
	{"steps", 0, OPTION_NUMBER, SETTING(steps), "COUNT", "10", 1, 100,
	 "even steps up to the closed loop's rate"},
	{"max-loss", 0, OPTION_REAL, SETTING(max_loss), "SHARE", "0.001", 0, 1,
	 "the share of gets that may be lost or refused"},
	{"max-p99-us", 0, OPTION_NUMBER, SETTING(max_p99_us), "MICROSECONDS", "1000", 1, 60000000,
	 "the bound on the 99th percentile of latency"},
	{"plot", 0, OPTION_TEXT, SETTING(plot), "FILE",
	 .help = "draw latency against load in this SVG file, with gnuplot"},
};

struct sweep {
	struct fleet fleet;
	json_t *steps; // by rate
	uint64_t best, failed; // the highest rate within the bounds, and the next one tried; or 0
};

static uint64_t rate_of(const json_t *step) {
	return (uint64_t)json_integer_value(json_object_get(step, "rate"));
}

static bool is_within_bounds(const struct fleet *fleet, uint64_t rate) {
	const struct bench_settings *settings = &fleet->bench->settings;
	const struct load_tally *tally = &fleet->tally;
	double sent = (double)tally->sent;
	return fleet_kept_pace(fleet, rate) &&
	       sent - (double)tally->answered <= settings->max_loss * sent &&
	       histogram_quantile(&tally->latency_ns, .99) <= settings->max_p99_us * 1000;
}

static void record(struct sweep *sweep, uint64_t rate, bool within) {
	const struct load_tally *tally = &sweep->fleet.tally;
	json_t *step = json_object();
	report_count(step, "rate", rate);
	report_count(step, "offered_per_second", fleet_offered_rate(&sweep->fleet));
	report_count(step, "gets_per_second",
		     (uint64_t)((double)tally->answered / sweep->fleet.seconds));
	json_object_set_new(step, "hit_ratio",
			    report_ratio((double)tally->hits, (double)tally->keys));
	json_object_set_new(step, "loss_ratio",
			    report_ratio((double)tally->lost, (double)tally->sent));
	report_latencies(step, &tally->latency_ns);
	json_object_set_new(step, "within", json_boolean(within));
	size_t place = json_array_size(sweep->steps);
	while (place > 0 && rate_of(json_array_get(sweep->steps, place - 1)) > rate)
		place--;
	json_array_insert_new(sweep->steps, place, step);
}

// Returns 0 to go on, and 1 once the server has done wrong.
static int run_at(struct sweep *sweep, uint64_t rate, struct error *error) {
	int status = fleet_run(&sweep->fleet, rate, error);
	return status < 0 ? status : sweep->fleet.bench->fault.text[0] != '\0';
}

static int try_rate(struct sweep *sweep, uint64_t rate, struct error *error) {
	int status = run_at(sweep, rate, error);
	if (status < 0)
		return status;
	bool within = status == 0 && is_within_bounds(&sweep->fleet, rate);
	record(sweep, rate, within);
	if (within)
		sweep->best = rate;
	if (!within && (sweep->failed <= sweep->best || rate < sweep->failed))
		sweep->failed = rate;
	return status;
}

static int search(struct sweep *sweep, struct error *error) {
	struct bench *bench = sweep->fleet.bench;
	int status = run_at(sweep, 0, error);
	if (status != 0)
		return status;
	fleet_warn_of_misses(&sweep->fleet);
	double peak = (double)sweep->fleet.tally.answered / sweep->fleet.seconds;
	report_count(bench->report, "closed_loop_gets_per_second", (uint64_t)peak);
	double stride = fmax(peak / (double)bench->settings.steps, 1);
	for (int step = 1; step <= CLIMB_LIMIT_STEPS && status == 0; step++) {
		if (step * stride > TOP_SHARE_OF_PEAK * peak && sweep->failed > sweep->best)
			break;
		status = try_rate(sweep, (uint64_t)(step * stride), error);
	}
	for (int i = 0; i < HALVINGS && status == 0 && sweep->failed > sweep->best + 1; i++)
		status = try_rate(sweep, (sweep->best + sweep->failed) / 2, error);
	return status;
}

static int run(struct bench *bench, struct error *error) {
	const char *plot = bench->settings.plot;
	int status = plot != NULL ? plot_check(plot, error) : 0;
	if (status < 0)
		return status;
	struct sweep sweep = {.steps = json_array()};
	json_object_set_new(bench->report, "steps", sweep.steps);
	status = fleet_open(&sweep.fleet, bench, error);
	if (status == 0)
		status = search(&sweep, error);
	fleet_close(&sweep.fleet);
	report_count(bench->report, "highest_rate_within_bounds", sweep.best);
	if (status == 0 && plot != NULL)
		status = plot_write(plot, sweep.steps, error);
	return MIN(status, 0);
}

const struct scenario scenario_sweep = {
	{"memlane bench sweep", NULL,
	 "Raise an open loop's rate in steps, and find the highest within a loss and a latency "
	 "bound.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
