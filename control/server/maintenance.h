// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread for periodic work: the cache's heartbeat, expiry and reclamation, the check for
// outages, the hot keys' samples, and systemd's watchdog.

#pragma once

#include "server/server.h"

int maintenance_run(struct server_thread *thread);
