// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The moments inside a change of several steps at which a kill is most awkward. A test program
// defines crash_point_reached() to die at one. The product leaves it undefined.

#pragma once

#include "common/base/macros.h"

#include <stddef.h>

#define CRASH_POINTS(X)          \
	X(page_assigned)         \
	X(item_built)            \
	X(item_published)        \
	X(guard_outlives_set)    \
	X(guard_precedes_delete) \
	X(value_hidden)          \
	X(slot_cleared)          \
	X(overflow_added)        \
	X(overflow_unlinked)     \
	X(split_copied)          \
	X(split_published)       \
	X(split_half_cleared)    \
	X(item_copied)           \
	X(item_moved)            \
	X(link_moved)            \
	X(grace_requested)       \
	X(flush_half_done)       \
	X(recovery_half_done)

// Those that only a resize or a change of pools reaches.
#define CHANGE_CRASH_POINTS(X) \
	X(file_extended)       \
	X(merge_copied)        \
	X(merge_published)     \
	X(overflow_moved)      \
	X(segment_copied)      \
	X(segment_moved)       \
	X(layout_written)      \
	X(layout_published)    \
	X(file_unmapped)       \
	X(pools_half_renumbered)

#define CRASH_POINT_ENUMERATOR(name) CRASH_POINT_##name,
enum crash_point {
	CRASH_POINTS(CRASH_POINT_ENUMERATOR)
	CHANGE_CRASH_POINTS(CRASH_POINT_ENUMERATOR) CRASH_POINT_COUNT
};

__attribute__((weak)) void crash_point_reached(enum crash_point point);

#define CRASH_POINT(name)                                        \
	do {                                                     \
		if (UNLIKELY(crash_point_reached != NULL))       \
			crash_point_reached(CRASH_POINT_##name); \
	} while (0)
