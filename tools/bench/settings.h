// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The settings of every scenario, and the option rows that several of them share.

#pragma once

#include "bench/cluster_options.h"
#include "bench/dataset.h"
#include "common/net/remote.h"
#include "common/store/bounds.h"

#define TRANSPORT_CHOICES "udp|tcp|dpdk"
enum transport_kind {
	TRANSPORT_UDP,
	TRANSPORT_TCP,
	TRANSPORT_DPDK
};

#define WORKLOAD_CHOICES "uniform|zipf|etc"
enum workload {
	WORKLOAD_UNIFORM,
	WORKLOAD_ZIPF,
	WORKLOAD_ETC
};

// Leaves the share to the workload, which 0 does not.
#define WRITE_SHARE_NOT_GIVEN (-1)

struct link_settings {
	const char *interface, *vdev;
	const char *address, *target, *target_mac;
	struct option_list eal;
};

struct bench_settings {
	const char *server, *prefix;
	bool json, evict, no_preload, unchecked;
	uint64_t keys, sizes, key_bytes, value_bytes, seed;
	double seconds;
	uint64_t transport, multiget, window, rate, timeout_ms;
	uint64_t workload, ports;
	double skew, write_share;
	const char *cores;
	uint64_t steps, max_p99_us;
	double max_loss;
	const char *plot;
	uint64_t queues, packets;
	const char *source_mac, *rss_key;
	struct link_settings link;
	struct cluster_choice cluster;
	uint64_t clients, backing_ms, invalidate_ms, leases;
	uint64_t large_bytes, passes, pause_ms;
	uint64_t ttl_s, format;
	const char *operand;
};

static inline const char *link_target(const struct bench_settings *settings) {
	return settings->link.target != NULL ? settings->link.target : settings->server;
}

#define SETTING(field) offsetof(struct bench_settings, field)

// clang-format off
#define PREFIX_ROW \
	{"prefix", 0, OPTION_TEXT, SETTING(prefix), "TEXT", "mlbench:", \
	 .help = "start every key with this; no other key is written or deleted"}
#define JSON_ROW {"json", 0, OPTION_FLAG, SETTING(json), .help = "print JSON in place of a table"}
#define COMMON_ROWS REMOTE_SERVER_OPTION(struct bench_settings), PREFIX_ROW, JSON_ROW
#define KEYS_ROW(fallback, most) \
	{"keys", 'k', OPTION_NUMBER, SETTING(keys), "COUNT", fallback, 1, most, "how many keys"}
#define SECONDS_ROW(fallback, help) \
	{"seconds", 'd', OPTION_REAL, SETTING(seconds), "SECONDS", fallback, 0, 86400, help}
#define LENGTH_ROWS(value_fallback) \
	{"key-bytes", 0, OPTION_NUMBER, SETTING(key_bytes), "BYTES", "16", KEY_DIGITS, \
	 KEY_LIMIT_BYTES, "a key's length, if its prefix and eight digits take no more"}, \
	{"value-bytes", 0, OPTION_BYTES, SETTING(value_bytes), "BYTES", value_fallback, 0, \
	 VALUE_LIMIT_BYTES, "a value's length"}
#define SIZES_ROW(fallback) \
	{"sizes", 0, OPTION_CHOICE, SETTING(sizes), SIZES_CHOICES, fallback, \
	 .help = "varied: values span a sixteenfold range around their length; etc: Facebook's mix"}
#define EVICT_ROW \
	{"evict", 0, OPTION_FLAG, SETTING(evict), \
	 .help = "fill the cache even if it holds items, which will be evicted"}
#define LINK_ROWS \
	{"vdev", 0, OPTION_TEXT, SETTING(link.vdev), "DEVICE", \
	 .help = "DPDK: use this virtual device, such as net_memif0,role=client"}, \
	{"eal", 0, OPTION_LIST, SETTING(link.eal), "ARGUMENT", \
	 .help = "DPDK: an argument in place of the defaults, such as --allow=PCI_ADDRESS"}
// clang-format on
