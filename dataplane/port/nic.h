// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Asks of an Ethernet device whatever it has of what we can use.

#pragma once

#include "port/port.h"

// Before the queues are set up. Notes in the port which offloads it got.
int nic_configure(struct port *port, const struct port_plan *plan, uint16_t device,
		  uint16_t queue_count, struct error *error);

// Once the device has started, opens its filters to the traffic that is ours.
int nic_admit(const struct port_plan *plan, uint16_t device, struct error *error);
