// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sends each server's queue to it, one batch at a time, on the main thread. A change leaves its
// queue only when the server has acknowledged it, so it is delivered at least once, and in order.
// The exception is a delete that is answered with an error: it is deferred, and others overtake it.

#pragma once

#include "sync/delivery/queues.h"

struct senders {
	struct queues *queues;
	struct sender *each; // one for each queue
};

// Fails only if memory is short. Close it also after a failure.
int senders_open(struct senders *senders, struct queues *queues, struct memlane_client *client);
void senders_close(struct senders *senders);

// Starts a batch for each server that has work, has none in flight and is due for a try.
void senders_run(struct senders *senders);
