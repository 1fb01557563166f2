// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Items carry no time of writing, but serials only rise. A record of the serial at past times turns
// one into the other.

#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define TIMELINE_SAMPLES 1024

// Writer: the thread that ticks.
struct timeline {
	uint32_t interval_s;
	_Atomic uint32_t count; // of all samples ever taken; stored with release after the sample
	struct {
		_Atomic uint64_t next_serial;
		_Atomic uint32_t time_s;
	} samples[TIMELINE_SAMPLES];
};

// To the second for a quarter of an hour, then to a quarter of an hour for twelve days.
struct ages {
	struct timeline fine;
	struct timeline coarse;
};

void ages_init(struct ages *ages, uint32_t now_s, uint64_t next_serial);
void ages_record(struct ages *ages, uint32_t now_s, uint64_t next_serial);

// A serial from before the record began gets the age of the record.
uint32_t ages_estimate_s(const struct ages *ages, uint32_t now_s, uint64_t serial);
