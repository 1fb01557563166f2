// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every option of the control plane. Those that memcached has keep its letters and long names.

#include "common/config/control_settings.h"

#define FIELD(member) offsetof(struct control_settings, member)
#define DAY_S 86400

// clang-format off
static const struct option_row rows[] = {
	// name, letter, type, field, argument, default, minimum, maximum, help
	{"listen", 'l', OPTION_LIST, FIELD(listen), "HOST[:PORT],...", NULL, 0, 0,
	 "addresses to serve (default " DEFAULT_LISTEN ")"},
	{"port", 'p', OPTION_NUMBER, FIELD(tcp_port), "PORT", NULL, 0, UINT16_MAX,
	 "TCP port; 0 for none (default: the UDP port if there is one, or else 11211)"},
	{"udp-port", 'U', OPTION_NUMBER, FIELD(udp_port), "PORT", "0", 0, UINT16_MAX,
	 "UDP port; 0 for none"},
	{"unix-socket", 's', OPTION_TEXT, FIELD(unix_path), "PATH", NULL, 0, 0,
	 "serve this Unix socket in place of the network"},
	{"unix-mask", 'a', OPTION_OCTAL, FIELD(unix_mode), "MODE", "700", 0, 0777,
	 "permissions of the Unix socket, in octal"},
	{"listen-backlog", 'b', OPTION_NUMBER, FIELD(backlog), "COUNT", "1024", 1, INT32_MAX,
	 "connections that may wait to be accepted"},
	{"protocol", 'B', OPTION_CHOICE, FIELD(protocol), "auto|ascii|binary", "auto", 0, 0,
	 "protocol that clients must speak"},
	{"metrics", 0, OPTION_TEXT, FIELD(metrics), "[ADDRESS:]PORT", NULL, 0, 0,
	 "serve /metrics and /health over HTTP here; a bare port is on 127.0.0.1"},

	{"memory-limit", 'm', OPTION_MEBIBYTES, FIELD(cache.size_bytes), "SIZE", "64",
	 STORE_MINIMUM_BYTES, STORE_LIMIT_BYTES,
	 "size of the store, index included; in MiB unless it has a unit"},
	{"max-item-size", 'I', OPTION_BYTES, FIELD(cache.value_limit_bytes), "SIZE", "1m",
	 KIBIBYTE, GIBIBYTE, "largest value; more than 128m counts as 128m"},
	{"disable-evictions", 'M', OPTION_FLAG, FIELD(cache.refuse_when_full), NULL, NULL, 0, 0,
	 "when memory is full, refuse writes rather than evict"},
	{"slab-growth-factor", 'f', OPTION_REAL, FIELD(cache.growth_factor), "FACTOR", "1.07", 1, 16,
	 "ratio between the chunks of neighbouring size classes"},
	{"slab-min-size", 'n', OPTION_BYTES, FIELD(smallest_payload_bytes), "SIZE", "40",
	 1, KIBIBYTE, "room for key and value in the smallest chunk"},
	{"lock-memory", 'k', OPTION_FLAG, FIELD(cache.lock_memory), NULL, NULL, 0, 0,
	 "keep the store out of swap"},
	{"strict-pools", 0, OPTION_FLAG, FIELD(cache.plan.strict), NULL, NULL, 0, 0,
	 "reject keys that match no pool's prefix"},

	{"store", 0, OPTION_TEXT, FIELD(cache.store_path), "PATH", NULL, 0, 0,
	 "keep the cache in this file on tmpfs or hugetlbfs, where it outlives the process"},
	{"store-node", 0, OPTION_TEXT, FIELD(store_node), "NODE|interleave", NULL, 0, 0,
	 "put a new store's memory on this NUMA node, or spread it over all of them"},
	{"discard-store", 0, OPTION_FLAG, FIELD(cache.discard_unusable), NULL, NULL, 0, 0,
	 "replace a store file that cannot be adopted, rather than refuse to start"},
	{"cold-after", 0, OPTION_TEXT, FIELD(cold_after), "SECONDS|auto", NULL, 0, 0,
	 "start empty after a longer outage of writes, or with auto, after one of 60 s or one that "
	 "may have lost a delete (default 0, for never)"},
	{"temporary-store", 0, OPTION_FLAG, FIELD(temporary_store), NULL, NULL, 0, 0,
	 "the store ends with memlane up: implies --discard-store, and --cold-after defaults to auto"},

	{"lease-seconds", 0, OPTION_SECONDS, FIELD(cache.lease_s), "SECONDS", "10", 1, DAY_S,
	 "how long a lease stays open"},
	{"stale-seconds", 0, OPTION_SECONDS, FIELD(cache.stale_s), "SECONDS", "10", 0, DAY_S,
	 "how long lease-get may offer a deleted value; 0 for never"},
	{"disable-cas", 'C', OPTION_FLAG, FIELD(cache.cas_disabled), NULL, NULL, 0, 0,
	 "show every CAS value as 0"},
	{"disable-flush-all", 'F', OPTION_FLAG, FIELD(flush_disabled), NULL, NULL, 0, 0,
	 "refuse flush_all"},
	{"disable-dumping", 'X', OPTION_FLAG, FIELD(dumps_disabled), NULL, NULL, 0, 0,
	 "refuse the commands that list keys"},

	UDP_OPTION_ROWS(FIELD(udp)),

	{"threads", 't', OPTION_NUMBER, FIELD(threads), "COUNT", "4", 1, 256,
	 "threads that serve sockets and rebuild an adopted store"},
	{"conn-limit", 'c', OPTION_NUMBER, FIELD(connection_limit), "COUNT", "1024", 1, 1 << 24,
	 "connections open at once"},
	{"max-reqs-per-event", 'R', OPTION_NUMBER, FIELD(turn_requests), "COUNT", "128", 1, INT32_MAX,
	 "requests of one connection before the others have their turn"},
	{"buffer-limit", 0, OPTION_MEBIBYTES, FIELD(buffer_limit_bytes), "SIZE", NULL, MEBIBYTE, 0,
	 "memory for all unfinished requests and unsent replies "
	 "(default: 64m, an eighth of the store or four of the largest values, whichever is most)"},
	{"idle-timeout", 0, OPTION_SECONDS, FIELD(idle_timeout_s), "SECONDS", "0", 0, 365 * DAY_S,
	 "close a connection that has been silent for this long; 0 for never"},

	{"daemon", 'd', OPTION_FLAG, FIELD(daemon), NULL, NULL, 0, 0,
	 "go into the background once serving"},
	{"pidfile", 'P', OPTION_TEXT, FIELD(pid_path), "PATH", NULL, 0, 0,
	 "write the process id here"},
	{"user", 'u', OPTION_TEXT, FIELD(user), "NAME", NULL, 0, 0,
	 "when started by root, run as this user"},
	{"enable-coredumps", 'r', OPTION_FLAG, FIELD(core_dumps), NULL, NULL, 0, 0,
	 "allow core dumps, which leave the store out"},
	{"verbose", 'v', OPTION_COUNT, FIELD(verbosity), NULL, NULL, 0, 0,
	 "log start and stop; given twice, every connection"},
	{"extended", 'o', OPTION_LIST, FIELD(extended), "NAME[=VALUE],...", NULL, 0, 0,
	 "memcached's extended options; idle_timeout and read_buf_mem_limit have an effect"},
	{"config", 0, OPTION_TEXT, FIELD(config_path), "FILE", NULL, 0, 0,
	 "read options and pools from this INI file; flags override it, and SIGHUP reads it again"},
	{"check-config", 0, OPTION_FLAG, FIELD(check_config), NULL, NULL, 0, 0,
	 "check the flags and the file, print every setting as a file and exit"},
	{"version", 'V', OPTION_FLAG, FIELD(print_version), NULL, NULL, 0, 0,
	 "print the version and exit"},

	{"enable-largepages", 'L', OPTION_IGNORED, 0, NULL, NULL, 0, 0,
	 "the store takes huge pages wherever it can have them"},
	{"enable-shutdown", 'A', OPTION_IGNORED, 0, NULL, NULL, 0, 0,
	 "there is no shutdown command; send SIGTERM"},
	{"disable-watch", 'W', OPTION_IGNORED, 0, NULL, NULL, 0, 0,
	 "there is no watch command"},
	{"prefix-delimiter", 'D', OPTION_IGNORED, 0, "CHARACTER", NULL, 0, 0,
	 "memlane audit finds key prefixes by itself"},
	{"napi-ids", 'N', OPTION_IGNORED, 0, "COUNT", NULL, 0, 0,
	 "it is the data plane that gives each queue a core"},
	{"memory-file", 'e', OPTION_IGNORED, 0, "PATH", NULL, 0, 0,
	 "to keep the cache across restarts, give --store"},

	{"enable-ssl", 'Z', OPTION_REFUSED, 0, NULL, NULL, 0, 0,
	 "memlane has no TLS and would serve in the clear; put a TLS proxy in front"},
	{"enable-sasl", 'S', OPTION_REFUSED, 0, NULL, NULL, 0, 0,
	 "memlane has no authentication and would serve anyone; restrict the network instead"},
	{"auth-file", 'Y', OPTION_REFUSED, 0, "PATH", NULL, 0, 0,
	 "memlane has no authentication and would serve anyone; restrict the network instead"},
};
// clang-format on

const struct option_table control_options = {
	.command = "memlane-control",
	.summary = "Serves memcached's protocols from kernel sockets, as the store's one writer.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};
