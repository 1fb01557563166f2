// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every option of the control plane, as a flag and as a key of [memlane]. Those that memcached has
// keep its letters and long names.
//
// To add one, add an OPTION row. The row declares the field of struct control_settings, and feeds
// the parser, the default, --help, --check-config, the manual pages and reloads. Tests then ask for
// its line in docs/configuration.md, and for a RELOAD key also in that page's list of those.

#pragma once

#include "common/config/serving_settings.h"

// OPTION(name, letter, type, field, change, argument, default, minimum, maximum, help)
//   type: an enum option_type without its prefix. It gives the field's C type.
//   change: RELOAD if SIGHUP applies a new value, RESTART if only a start does, and FLAG_ONLY if a
//   file may not have the key.
// NESTED is the same, for a field that struct serving_settings, cache_settings or udp_settings has.
// MEMCACHED_ONLY(name, letter, IGNORED or REFUSED, argument, reason) is a flag that memlane lacks.
//
// The default of udp-reply-limit, 89 datagrams, fits Linux's default receive buffer, which PHP
// uses.
// clang-format off
#define CONTROL_OPTIONS(OPTION, NESTED, MEMCACHED_ONLY) \
	LISTENING_OPTIONS(NESTED) \
	NESTED("port", 'p', NUMBER, serving.tcp_port, RESTART, "PORT", NULL, 0, UINT16_MAX, \
	       "TCP port; 0 for none (default: the UDP port if there is one, or else 11211)") \
	OPTION("udp-port", 'U', NUMBER, udp_port, RESTART, "PORT", "0", 0, UINT16_MAX, \
	       "UDP port; 0 for none") \
	SECURITY_OPTIONS(NESTED) \
 \
	NESTED("memory-limit", 'm', MEBIBYTES, cache.size_bytes, RELOAD, "SIZE", "64", \
	       STORE_MINIMUM_BYTES, STORE_LIMIT_BYTES, \
	       "size of the store, index included; in MiB unless it has a unit") \
	NESTED("max-item-size", 'I', BYTES, cache.value_limit_bytes, RESTART, "SIZE", "1m", \
	       KIBIBYTE, GIBIBYTE, \
	       "largest value; more than 128m counts as 128m") \
	NESTED("disable-evictions", 'M', FLAG, cache.refuse_when_full, RELOAD, NULL, NULL, 0, 0, \
	       "when memory is full, refuse writes rather than evict") \
	NESTED("slab-growth-factor", 'f', REAL, cache.growth_factor, RESTART, "FACTOR", "1.07", \
	       1, 16, \
	       "ratio between the chunks of neighbouring size classes") \
	OPTION("slab-min-size", 'n', BYTES, smallest_payload_bytes, RESTART, "SIZE", "40", 1, \
	       KIBIBYTE, \
	       "room for key and value in the smallest chunk") \
	NESTED("lock-memory", 'k', FLAG, cache.lock_memory, RESTART, NULL, NULL, 0, 0, \
	       "keep the store out of swap") \
	NESTED("strict-pools", 0, FLAG, cache.plan.strict, RELOAD, NULL, NULL, 0, 0, \
	       "reject keys that match no pool's prefix") \
 \
	NESTED("store", 0, TEXT, cache.store_path, RESTART, "PATH", NULL, 0, 0, \
	       "keep the cache in this file on tmpfs or hugetlbfs, where it outlives the " \
	       "process") \
	OPTION("store-node", 0, TEXT, store_node, RESTART, "NODE|interleave", NULL, 0, 0, \
	       "put a new store's memory on this NUMA node, or spread it over all of them") \
	NESTED("discard-store", 0, FLAG, cache.discard_unusable, RESTART, NULL, NULL, 0, 0, \
	       "replace a store file that cannot be adopted, rather than refuse to start") \
	OPTION("cold-after", 0, TEXT, cold_after, RELOAD, "SECONDS|auto", NULL, 0, 0, \
	       "start empty after a longer outage of writes, or with auto, after one of 60 s " \
	       "or one that may have lost a delete (default 0, for never)") \
	OPTION("temporary-store", 0, FLAG, temporary_store, FLAG_ONLY, NULL, NULL, 0, 0, \
	       "the store ends with memlane up: implies --discard-store, and --cold-after " \
	       "defaults to auto") \
 \
	NESTED("lease-seconds", 0, SECONDS, cache.lease_s, RELOAD, "SECONDS", "10", 1, DAY_S, \
	       "how long a lease stays open") \
	NESTED("stale-seconds", 0, SECONDS, cache.stale_s, RELOAD, "SECONDS", "10", 0, DAY_S, \
	       "how long lease-get may offer a deleted value; 0 for never") \
	NESTED("disable-cas", 'C', FLAG, cache.cas_disabled, RESTART, NULL, NULL, 0, 0, \
	       "show every CAS value as 0") \
	OPTION("disable-flush-all", 'F', FLAG, flush_disabled, RELOAD, NULL, NULL, 0, 0, \
	       "refuse flush_all and flush_prefix") \
	OPTION("disable-dumping", 'X', FLAG, dumps_disabled, RELOAD, NULL, NULL, 0, 0, \
	       "refuse the commands that list keys") \
	OPTION("disable-watch", 'W', FLAG, watch_disabled, RELOAD, NULL, NULL, 0, 0, \
	       "refuse the watch command") \
	OPTION("prefix-delimiter", 'D', TEXT, prefix_delimiter, RESTART, "CHARACTER", NULL, 0, 0, \
	       "start with stats detail on, and end its prefixes at this character") \
 \
	NESTED("udp-allow", 0, LIST, udp.allow, RELOAD, "NETWORKS", NULL, 0, 0, \
	       "answer UDP from these networks, in place of the interface's own; with -Z, -Y " \
	       "or -S, UDP is off without it") \
	NESTED("udp-source-limit", 0, BYTES, udp.source_limit_bytes, RELOAD, "BYTES", "0", 0, 0, \
	       "UDP reply bytes a second for each source address; 0 for no limit") \
	NESTED("udp-reply-limit", 0, BYTES, udp.reply_limit_bytes, RELOAD, "BYTES", "120k", \
	       2 * KIBIBYTE, UDP_REPLY_CEILING_BYTES, \
	       "the longest UDP reply") \
	NESTED("udp-key-limit", 0, NUMBER, udp.key_limit, RELOAD, "KEYS", "1024", 1, 32768, \
	       "the most keys in one UDP request") \
	NESTED("udp-port-count", 0, NUMBER, udp.port_count, RESTART, "COUNT", "1", 1, 64, \
	       "serve this many UDP ports in a row, as for one a queue") \
	NESTED("udp-writes", 0, FLAG, udp.writes, RELOAD, NULL, NULL, 0, 0, \
	       "accept writes over UDP, where a source address can be forged") \
 \
	NESTED("threads", 't', NUMBER, serving.threads, RESTART, "COUNT", "4", 1, 256, \
	       "threads that serve sockets") \
	CONNECTION_OPTIONS(NESTED) \
	NESTED("buffer-limit", 0, MEBIBYTES, serving.buffer_limit_bytes, RELOAD, "SIZE", NULL, \
	       MEBIBYTE, 0, \
	       "memory for all unfinished requests and unsent replies (default: 64m, an eighth " \
	       "of the store or four of the largest values, whichever is most)") \
 \
	PROCESS_OPTIONS(NESTED) \
	OPTION("config", 0, TEXT, config_path, FLAG_ONLY, "FILE", NULL, 0, 0, \
	       "read options and pools from this INI file; flags override it, and SIGHUP reads " \
	       "it again") \
	OPTION("check-config", 0, FLAG, check_config, FLAG_ONLY, NULL, NULL, 0, 0, \
	       "check the flags and the file, print every setting as a file and exit") \
	OPTION("version", 'V', FLAG, print_version, FLAG_ONLY, NULL, NULL, 0, 0, \
	       "print the version and exit") \
 \
	MEMCACHED_ONLY("enable-largepages", 'L', IGNORED, NULL, \
	       "the store takes huge pages wherever it can have them") \
	ABSENT_COMMAND_OPTIONS(MEMCACHED_ONLY) \
	MEMCACHED_ONLY("napi-ids", 'N', IGNORED, "COUNT", \
	       "it is the data plane that gives each queue a core") \
	MEMCACHED_ONLY("memory-file", 'e', IGNORED, "PATH", \
	       "to keep the cache across restarts, give --store")
// clang-format on
