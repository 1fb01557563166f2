// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The front of the store's file. docs/format.md describes the whole of it.

#pragma once

#include "common/store/lane.h"

#define STORE_MAGIC "memlane"
#define STORE_FORMAT_VERSION 2
#define BOOT_ID_BYTES 40
#define PENDING_KEYS_BYTES 256

// Values of store_identity.retired. Readers let go of a store at any but the first.
enum store_retirement {
	STORE_IN_USE,
	STORE_DISCARDED,
	STORE_MIGRATING, // to a later format
};

// Every format version begins with these fields. Writer: the control plane.
struct store_identity {
	char magic[8];
	uint32_t format_version;
	_Atomic uint32_t retired; // an enum store_retirement
	// How much of the file readers map. The file is longer only during a resize. A grace period
	// tells the data plane of a change.
	_Atomic uint64_t size_bytes;
};

// Where the parts of the store are. The lanes follow the header. Every page after the ghosts that
// the tables do not touch holds items or a part of the index.
struct store_layout {
	uint64_t size_bytes;
	uint64_t ghosts_offset;
	uint64_t tables_offset; // the index's directory, and then the page table
	uint32_t ghost_count;
	uint16_t lane_count;
	uint16_t page_shift; // the same for the store's whole life
};

struct pool_prefix {
	uint8_t pool;
	uint8_t length;
	char text[PREFIX_LIMIT_BYTES];
};

// Whether a stock client has written to the store: one that has not promised to repeat the deletes
// that were not acknowledged. If one has, an outage may have lost a delete.
enum stock_writes {
	STOCK_WRITES_NONE,
	STOCK_WRITES_SEEN,
	STOCK_WRITES_UNKNOWN, // none has been seen, but an earlier run kept no record
};

#define USED_ADDRESS_LIMIT 16

// One of the host's addresses that clients have connected to. Any content is valid.
struct used_address {
	uint8_t address[16]; // IPv6, or IPv4 mapped into it; zero in an empty entry
	uint8_t outage_counted; // the host has lost it, and the cache has been emptied for that
};

// What the next control plane, and the data plane, must know of a control plane's run. Writer: that
// control plane. No field depends on another, so a kill between two writes does no harm.
struct run_record {
	// A copy of the header's heartbeat. If it is older than that, the last run was of a release
	// that keeps no record, and the other fields are out of date.
	_Atomic uint64_t heartbeat_ms;
	// 1 from before the run's first write until its last has reached the disk. It is itself
	// synced, so a 1 after a reboot means that the file may have lost some writes.
	_Atomic uint32_t running;
	_Atomic uint32_t stock_writes; // an enum stock_writes, over the store's whole life
	_Atomic uint32_t cold_after_lost_delete; // the run's setting
	uint32_t spare;
	struct used_address used_addresses[USED_ADDRESS_LIMIT];
};

// Writer of every field: the control plane, unless another is named. Fields share a cache line
// only with others that change as seldom.
struct store_header {
	struct store_identity identity;
	uint64_t hash_seed;
	// Added to the time since boot to give the store's clock, which carries on across reboots.
	_Atomic uint64_t clock_offset_ms;
	// Items with a lower serial were flushed.
	_Atomic uint64_t flushed_below_serial;
	// When a delayed flush is due, or 0. Cleared with release once flushed_below_serial has
	// been raised for it; reader_flush_is_due() has the acquire.
	_Atomic uint32_t flush_deadline_s;
	// Whether clients see CAS values. When not, they see 0.
	_Atomic uint32_t cas_enabled;
	// While it is 0, every page is the wildcard's, whatever the page table says.
	_Atomic uint32_t prefix_count;
	// Which data planes may answer UDP: an enum udp_access. It is here so that one that was not
	// told of -Z, -Y or -S cannot bypass them.
	_Atomic uint32_t udp_access;

	// Stored with release by index_split() and index_merge(), loaded with acquire by
	// index_bucket_count().
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t bucket_count;
	// Modulo 2, the one of `layouts` that is in force. Stored with release by layout_publish(),
	// loaded with acquire by store_take_layout(). A grace period lies between two changes.
	_Atomic uint32_t layout_number;

	alignas(CACHE_LINE_BYTES) _Atomic uint64_t heartbeat_ms; // on the store's clock
	_Atomic uint64_t heartbeat_wall_ms;
	char boot_id[BOOT_ID_BYTES];
	// No serial at or above this has been given out.
	_Atomic uint64_t serial_high_water;

	// The two halves of a grace period; see store/grace.h.
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t epoch_requested;
	_Atomic uint32_t epoch_done; // writer: the data plane's grace thread
	// 1 while the control plane's hand-off thread sleeps. Writers: that thread sets and clears
	// it, and whoever wakes the thread clears it.
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t handoff_sleeping;

	alignas(CACHE_LINE_BYTES) uint32_t class_chunk_bytes[CLASS_LIMIT]; // 0 past the last class
	char pool_names[POOL_LIMIT][POOL_NAME_BYTES];
	struct pool_prefix prefixes[PREFIX_LIMIT]; // longest first

	alignas(CACHE_LINE_BYTES) struct dataplane_status dataplane; // writers: see there
	struct run_record run;

	struct store_layout layouts[2];
	_Atomic uint32_t is_resizing; // from before a resize's first change until after its last
	// The next control plane checks and rebuilds the store before it serves. One that finds
	// damage while it serves sets this, and so does a migration after a kill.
	_Atomic uint32_t is_suspect;
	// The most lanes that a data plane may claim, and that any has; see store_claim_lanes().
	_Atomic uint32_t lane_limit;
	_Atomic uint32_t lanes_claimed; // writer: the data plane's main thread
	// The data plane's settings that wait for a restart, with commas between them. Writer: its
	// main thread. It may be read half written, so it is only for reports.
	char pending_keys[PENDING_KEYS_BYTES];
	char spare[256]; // zero, for later releases
	alignas(CACHE_LINE_BYTES) struct removals removals; // writers: see there
};

// What a page holds, when it is not items of a size class.
enum page_use {
	PAGE_FREE = 0,
	PAGE_RETIRED = 253, // free after the next grace period
	PAGE_OVERFLOW_BUCKETS = 254,
	PAGE_INDEX_SEGMENT = 255,
};

// Writer: the control plane. It changes `use` only while no reader can reach the page. It may
// renumber `pool` at any time, so lcores use that only to choose a counter.
struct page_entry {
	uint8_t use; // a size class or an enum page_use
	uint8_t pool;
};
