// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The hand-off ring: order, wrapping, fullness and damage.

#include "unit/cache/fixture.h"

#include <stdlib.h>

static struct span numbered_datagram(uint32_t number, char *storage) {
	uint64_t random_state = number;
	size_t length = random_below(&random_state, HANDOFF_LIMIT_BYTES + 1);
	for (size_t i = 0; i < length; i++)
		storage[i] = (char)(number + i);
	return (struct span){storage, length};
}

static void datagrams_come_out_whole_and_in_order(UNUSED void **state) {
	struct lane lane = {.handoff_positions = {UINT32_MAX - 5000, UINT32_MAX - 5000}};
	char storage[HANDOFF_LIMIT_BYTES];
	uint64_t random_state = 1;
	uint32_t pushed = 0;
	uint32_t refused = 0;
	for (uint32_t popped = 0; popped < 5000;) {
		struct handoff handoff;
		if (random_below(&random_state, 5) < 3) {
			bool taken = lane_push_handoff(
				&lane, &(struct handoff_route){.client_port = (uint16_t)pushed},
				numbered_datagram(pushed, storage));
			pushed += taken;
			refused += !taken;
		} else if (lane_pop_handoff(&lane, &handoff)) {
			assert_int_equal(handoff.route.client_port, popped);
			assert_true(span_equal((struct span){handoff.datagram, handoff.length},
					       numbered_datagram(popped++, storage)));
		} else {
			assert_int_equal(pushed, popped);
		}
	}
	assert_true(refused > 0);
}

static void a_damaged_ring_puts_itself_right(UNUSED void **state) {
	struct lane lane = {.handoff_positions = {123456789, 7}};
	struct handoff handoff;
	memset(lane.handoffs, 0xff, sizeof(lane.handoffs));
	assert_false(lane_pop_handoff(&lane, &handoff));
	assert_true(lane_push_handoff(&lane, &(struct handoff_route){0}, SPAN("next")));
	assert_true(lane_pop_handoff(&lane, &handoff));
	assert_int_equal(handoff.length, 4);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(datagrams_come_out_whole_and_in_order),
		cmocka_unit_test(a_damaged_ring_puts_itself_right),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
