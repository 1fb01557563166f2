// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The walk that finds what the index can reach, and checks all of it. Recovery and fsck share it.

#pragma once

#include "store/index.h"

// X(name, is_damage, help). What is not damage is the trace of a write that a kill cut short.
#define SURVEY_FINDINGS(X)                                                                        \
	X(bad_overflow, true, "overflow links that lead outside the index or into another chain") \
	X(bad_offset, true, "slots that point at no chunk, or at one that is already in use")     \
	X(bad_item, true, "items whose header does not fit their chunk")                          \
	X(bad_key, true, "items whose key does not belong to their slot")                         \
	X(bad_chain, true, "large items with a broken chain of chunks")                           \
	X(bad_serial, true, "items with a serial that was never given out")                       \
	X(duplicate_key, true, "keys that are in the index twice")                                \
	X(split_leftover, false, "old slots of an unfinished bucket split")                       \
	X(guard_leftover, false, "guards of an unfinished set or delete")

#define FINDING_ENUMERATOR(name, is_damage, help) FINDING_##name,
enum survey_finding {
	SURVEY_FINDINGS(FINDING_ENUMERATOR) FINDING_COUNT
};

struct survey_report {
	uint64_t items; // values and guards, dead ones included
	uint64_t item_bytes;
	uint64_t findings[FINDING_COUNT];
};

// Checks a store from store_inspect() and changes nothing. Fails if the header or the index's
// directory is beyond use.
int survey_check(const struct store *store, struct survey_report *report, struct error *error);

// The number of findings that are damage.
uint64_t survey_damage(const struct survey_report *report);
