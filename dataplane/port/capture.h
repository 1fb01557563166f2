// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Records what the ports receive and send in a pcap file, since tcpdump cannot see DPDK's traffic.
// It uses DPDK's Rx and Tx callbacks, so it costs nothing while it is off. Those callbacks belong
// to the process, so there is one capture at a time. Only the main thread calls these, and they log
// their own failures.

#pragma once

#include "port/ports.h"

void capture_start(const struct ports *ports, const struct dataplane_settings *settings);

// Ends a capture that is full or has had its time, and writes the file.
void capture_finish_if_due(void);
