// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Looks for sampled changes in the caches, 1 s and 10 s after they were read. It runs on the main
// thread.

#pragma once

#include "sync/delivery/dispatch.h"

#define VERIFY_STAGES 2
#define VERIFY_BATCH_SAMPLES 64
#define VERIFY_WINDOW_CHECKS 1000

enum verdict {
	VERDICT_FRESH,
	VERDICT_STALE,
	VERDICT_UNREACHABLE,
	VERDICTS,
};

struct verify_stage {
	uint64_t delay_s;
	uint64_t verdicts[VERDICTS];
	bool recent[VERIFY_WINDOW_CHECKS]; // a ring: whether each answered check was stale

	struct memlane_batch *batch;
	bool is_busy;
	uint64_t next_sample;
	struct verify_check {
		struct sample sample;
		bool was_delivered;
	} checks[VERIFY_BATCH_SAMPLES];
};

struct verifier {
	struct dispatcher *dispatcher;
	struct verify_stage stages[VERIFY_STAGES];
};

int verifier_open(struct verifier *verifier, struct dispatcher *dispatcher,
		  struct memlane_client *client, struct error *error);
void verifier_close(struct verifier *verifier);

// Starts the checks that are due.
void verifier_run(struct verifier *verifier);

// Of the last VERIFY_WINDOW_CHECKS checks that got an answer.
double verify_stale_share(const struct verify_stage *stage);
