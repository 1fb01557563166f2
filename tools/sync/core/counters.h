// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the daemon counts, across reloads. A row here is a field of struct sync_counters and a
// metric. Any thread may write them, and delivery/monitor.c prints them.

#pragma once

#include <stdatomic.h>
#include <stdint.h>

// name, Prometheus type, help
#define SYNC_COUNTERS(ROW)                                                                      \
	ROW(source_up, "gauge", "Whether the log is being read")                                \
	ROW(source_lag_seconds, "gauge", "Age of the last event read; 0 at the end of the log") \
	ROW(source_problems, "gauge", "What --check-config would name")                         \
	ROW(stuck_partitions, "gauge", "Kafka partitions that have no leader which answers")    \
	ROW(retained_wal_bytes, "gauge", "What PostgreSQL keeps on its disk for the slot")      \
	ROW(commits_total, "counter", "Transactions or Kafka records read")                     \
	ROW(changes_total, "counter", "Changes to keys found in them")                          \
	ROW(illegal_keys_total, "counter", "Keys left out because no cache can hold them")      \
	ROW(bad_versions_total, "counter", "Updates whose version was missing or fell")         \
	ROW(losses_total, "counter", "Times that changes were lost, and keys flushed instead")  \
	ROW(bootstrap_rows_total, "counter", "Rows scanned")                                    \
	ROW(bootstrap_scans_total, "counter", "Scans finished")                                 \
	ROW(bootstrap_percent, "gauge", "Progress of the present scan; 100 between scans")      \
	ROW(reload_failed, "gauge", "Whether the last reload was refused")                      \
	ROW(save_failed, "gauge", "Whether the position file could not be written last time")

struct sync_counters {
#define ROW(name, type, help) _Atomic uint64_t name;
	SYNC_COUNTERS(ROW)
#undef ROW
};
