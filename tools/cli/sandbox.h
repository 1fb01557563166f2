// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The network of `memlane up --sandbox`: a namespace for the service, joined to the host by a veth
// pair. The namespace has no name, so the kernel removes it and the pair when its last process
// ends, however that happens.

#pragma once

#include "common/base/error.h"

// The pair's end inside the namespace.
#define SANDBOX_INTERFACE "service"

// Moves this process into a new sandbox whose interface has that many queues.
int sandbox_enter(unsigned queue_count, struct error *error);

// Removes the pair now. If that were left to the kernel, the host's end would linger for a moment.
void sandbox_remove(void);
