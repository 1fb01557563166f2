// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A loss is a change, or what may have been one, whose keys are not known. All that is known is
// which rules they would belong to, so all the keys of those rules must go.

#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stddef.h>

#define RULE_LIMIT 256
// In place of a rule's index: every rule, and the keys that comments or messages name.
#define ALL_KEYS RULE_LIMIT

// Zero it to start.
struct loss {
	bool happened;
	bool affects[RULE_LIMIT + 1]; // by a rule's index, or ALL_KEYS
	struct error cause; // the first that was noted
};

#define loss_note(target, rule_index, ...)                             \
	do {                                                           \
		struct loss *loss_ = (target);                         \
		if (!loss_->happened)                                  \
			error_describe(&loss_->cause, __VA_ARGS__);    \
		loss_->happened = loss_->affects[(rule_index)] = true; \
	} while (0)
