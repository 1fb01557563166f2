// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Carries each server's backlog to it, one batch at a time. It runs on the main thread.

#pragma once

#include "sync/delivery/dispatch.h"

struct couriers {
	struct dispatcher *dispatcher;
	struct memlane_client *client;
	struct courier *each; // as the dispatcher's destinations
};

int couriers_open(struct couriers *couriers, struct dispatcher *dispatcher,
		  struct memlane_client *client, struct error *error);
void couriers_close(struct couriers *couriers);

// Starts a batch for each server that has work, has none under way and is due for a try.
void couriers_run(struct couriers *couriers);
