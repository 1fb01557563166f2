// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Batches: requests that run together under one deadline. They run in rounds, since a request's
// `then` callback may add further ones. batch.c also has the memlane_batch functions that do not
// block.

#pragma once

#include "libmemlane/policy/operation.h"

// Times out the operations of each batch whose deadline has passed.
void batches_expire(struct memlane_client *client);

// Calls the loaders, `then` and `done` of the batches that are ready.
void batches_run_callbacks(struct memlane_client *client);

static inline uint64_t batch_timeout_ms(const struct memlane_batch *batch) {
	return batch->options.timeout_ms != 0 ? batch->options.timeout_ms
					      : batch->client->transport.settings.timeout_ms;
}
