// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/halt.h"

#include "common/base/clock.h"

#include <unistd.h>

#define NAP_MS 50

void halt_request(struct halt *halt, int status, const struct error *error) {
	if (status != 0 && atomic_compare_exchange_strong(&halt->status, &(int){0}, status))
		halt->error = *error;
	halt->requested = true;
}

bool halt_sleep(const struct halt *halt, uint64_t duration_ms) {
	uint64_t end_ms = clock_steady_ms() + duration_ms;
	for (uint64_t now_ms; !halt->requested && (now_ms = clock_steady_ms()) < end_ms;)
		usleep((useconds_t)MIN(end_ms - now_ms, NAP_MS) * 1000);
	return !halt->requested;
}
