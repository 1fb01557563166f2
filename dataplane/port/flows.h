// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Rules in a NIC that send our UDP to our queues.

#pragma once

#include "port/port.h"

// For a device shared with the kernel, which keeps whatever no rule claims. Each of several UDP
// ports goes to one queue, and a single port is spread over all.
int flows_claim(uint16_t device, const struct port_plan *plan, struct error *error);
