// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The shedder, on a model of one lcore and its rings. Time is counted in the cost of dropping a
// get.

#include "common/base/macros.h"
#include "common/base/random.h"
#include "udp/responder.h"
#include "udp/shedder.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define RING_FRAMES 2048
#define RING_LIMIT 4
#define SETTLING_TURNS 1000
#define MEASURED_TURNS 10000

struct ring {
	struct shedder shedder;
	uint64_t frames;
	double arriving_frames; // the fraction of the next one
};

struct tally {
	double time;
	uint64_t answered, shed, overflowed;
};

struct model {
	bool driver_tells;
	size_t ring_count;
	double answer_cost;
	double load; // as a multiple of what the lcore can answer
	uint64_t seed;
	struct ring rings[RING_LIMIT];
	struct tally tally;
};

static struct model model_of(bool driver_tells, size_t ring_count, double answer_cost) {
	struct model model = {driver_tells, ring_count, answer_cost, .seed = 1};
	for (size_t i = 0; i < ring_count; i++)
		model.rings[i].shedder = shedder_for(RING_FRAMES / BURST_FRAMES);
	return model;
}

// Gets arrive unevenly, at half to one and a half times their mean rate.
static void pass_time(struct model *model, double time) {
	double mean_frames = time * model->load / model->answer_cost / (double)model->ring_count;
	model->tally.time += time;
	for (struct ring *ring = model->rings; ring < model->rings + model->ring_count; ring++) {
		ring->arriving_frames +=
			mean_frames * (double)(50 + random_below(&model->seed, 101)) / 100;
		uint64_t arrived = (uint64_t)ring->arriving_frames;
		uint64_t kept = MIN(arrived, RING_FRAMES - ring->frames);
		ring->arriving_frames -= (double)arrived;
		ring->frames += kept;
		model->tally.overflowed += arrived - kept;
	}
}

static enum ring_fill fill_of(const struct model *model, const struct ring *ring) {
	if (!model->driver_tells)
		return RING_FILL_UNKNOWN;
	return ring->frames > RING_FRAMES / 2 ? RING_OVER_HALF : RING_UNDER_HALF;
}

static void poll_ring(struct model *model, struct ring *ring) {
	for (;;) {
		uint64_t frames = MIN(ring->frames, BURST_FRAMES);
		ring->frames -= frames;
		if (frames < BURST_FRAMES)
			shedder_note_short_burst(&ring->shedder, frames > 0);
		if (frames < BURST_FRAMES ||
		    !shedder_drops_full_burst(&ring->shedder, fill_of(model, ring))) {
			model->tally.answered += frames;
			pass_time(model, (double)MAX(frames, 1) * model->answer_cost);
			return;
		}
		model->tally.shed += frames;
		pass_time(model, (double)frames);
	}
}

static struct tally run(struct model *model, double load, size_t turns) {
	model->load = load;
	model->tally = (struct tally){0};
	for (size_t i = 0; i < turns * model->ring_count; i++)
		poll_ring(model, &model->rings[i % model->ring_count]);
	return model->tally;
}

static void for_each_model(void (*check)(struct model)) {
	const double answer_costs[] = {5, 30, 100, 1000};
	for (int driver_tells = 0; driver_tells < 2; driver_tells++)
		for (size_t ring_count = 1; ring_count <= RING_LIMIT; ring_count *= 2)
			for (size_t i = 0; i < ARRAY_LENGTH(answer_costs); i++)
				check(model_of(driver_tells, ring_count, answer_costs[i]));
}

// Up to 12 times what can be answered, and half of what can be dropped.
static void check_floods(struct model model) {
	const double loads[] = {1.05, 1.5, 2, 4, 8, 12};
	for (size_t i = 0; i < ARRAY_LENGTH(loads) && loads[i] <= model.answer_cost / 2; i++) {
		struct model flooded = model;
		run(&flooded, loads[i], SETTLING_TURNS);
		struct tally tally = run(&flooded, loads[i], MEASURED_TURNS);
		double most_answered =
			tally.time * (1 - loads[i] / model.answer_cost) / (model.answer_cost - 1);
		if (tally.overflowed > 0 || (double)tally.answered < 0.95 * most_answered)
			fail_msg("load %g, cost %g, %zu rings, told %d: %lu lost, %lu of %.0f "
				 "answered",
				 loads[i], model.answer_cost, model.ring_count, model.driver_tells,
				 tally.overflowed, tally.answered, most_answered);
	}
}

static void check_bearable_load(struct model model) {
	struct tally before = run(&model, 0.9, MEASURED_TURNS);
	assert_int_equal(before.shed + before.overflowed, 0);
	assert_true(run(&model, 16, SETTLING_TURNS).shed > 0);
	run(&model, 0.5, MEASURED_TURNS);
	// Half a ring at once is no flood.
	model.rings[0].frames += RING_FRAMES / 2 - BURST_FRAMES;
	struct tally after = run(&model, 0.1, MEASURED_TURNS);
	assert_int_equal(after.shed + after.overflowed, 0);
}

static void check_unbearable_flood(struct model model) {
	struct tally tally = run(&model, 2 * model.answer_cost, SETTLING_TURNS);
	assert_true(tally.overflowed > 0);
	assert_true(tally.shed / tally.answered <= RING_FRAMES / BURST_FRAMES);
}

static void a_flood_overflows_no_ring_and_spare_time_goes_to_answers(UNUSED void **state) {
	for_each_model(check_floods);
}

static void a_bearable_load_loses_nothing_before_a_flood_or_after(UNUSED void **state) {
	for_each_model(check_bearable_load);
}

static void a_flood_too_fast_to_drop_still_gets_answers(UNUSED void **state) {
	for_each_model(check_unbearable_flood);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flood_overflows_no_ring_and_spare_time_goes_to_answers),
		cmocka_unit_test(a_bearable_load_loses_nothing_before_a_flood_or_after),
		cmocka_unit_test(a_flood_too_fast_to_drop_still_gets_answers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
