// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every option of the control plane, as a flag and as a key of [memlane]. Those that memcached has
// keep its letters and long names.
//
// To add one, add an OPTION row. The row declares the field of struct control_settings, and feeds
// the parser, the default, --help, --check-config, the manual pages and reloads. Tests then ask for
// its line in docs/configuration.md, and for a RELOAD key also in that page's list of those.

#pragma once

#define DEFAULT_LISTEN "127.0.0.1"
#define DAY_S 86400

// OPTION(name, letter, type, field, change, argument, default, minimum, maximum, help)
//   type: an enum option_type without its prefix. It gives the field's C type.
//   change: RELOAD if SIGHUP applies a new value, RESTART if only a start does, and FLAG_ONLY if a
//   file may not have the key.
// NESTED is the same, for a field that struct cache_settings or struct udp_settings declares.
// MEMCACHED_ONLY(name, letter, IGNORED or REFUSED, argument, reason) is a flag that memlane lacks.
//
// The default of udp-reply-limit, 89 datagrams, fits Linux's default receive buffer, which PHP
// uses.
// clang-format off
#define CONTROL_OPTIONS(OPTION, NESTED, MEMCACHED_ONLY) \
	OPTION("listen", 'l', LIST, listen, RESTART, "HOST[:PORT],...", NULL, 0, 0, \
	       "addresses to serve (default " DEFAULT_LISTEN ")") \
	OPTION("port", 'p', NUMBER, tcp_port, RESTART, "PORT", NULL, 0, UINT16_MAX, \
	       "TCP port; 0 for none (default: the UDP port if there is one, or else 11211)") \
	OPTION("udp-port", 'U', NUMBER, udp_port, RESTART, "PORT", "0", 0, UINT16_MAX, \
	       "UDP port; 0 for none") \
	OPTION("unix-socket", 's', TEXT, unix_path, RESTART, "PATH", NULL, 0, 0, \
	       "serve this Unix socket in place of the network") \
	OPTION("unix-mask", 'a', OCTAL, unix_mode, RESTART, "MODE", "700", 0, 0777, \
	       "permissions of the Unix socket, in octal") \
	OPTION("listen-backlog", 'b', NUMBER, backlog, RESTART, "COUNT", "1024", 1, INT32_MAX, \
	       "connections that may wait to be accepted") \
	OPTION("protocol", 'B', CHOICE, protocol, RESTART, "auto|ascii|binary", "auto", 0, 0, \
	       "protocol that clients must speak") \
	OPTION("metrics", 0, TEXT, metrics, RESTART, "[ADDRESS:]PORT", NULL, 0, 0, \
	       "serve /metrics and /health over HTTP here; a bare port is on 127.0.0.1") \
 \
	NESTED("memory-limit", 'm', MEBIBYTES, cache.size_bytes, RESTART, "SIZE", "64", \
	       STORE_MINIMUM_BYTES, STORE_LIMIT_BYTES, \
	       "size of the store, index included; in MiB unless it has a unit") \
	NESTED("max-item-size", 'I', BYTES, cache.value_limit_bytes, RESTART, "SIZE", "1m", \
	       KIBIBYTE, GIBIBYTE, \
	       "largest value; more than 128m counts as 128m") \
	NESTED("disable-evictions", 'M', FLAG, cache.refuse_when_full, RESTART, NULL, NULL, 0, 0, \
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
	       "refuse flush_all") \
	OPTION("disable-dumping", 'X', FLAG, dumps_disabled, RELOAD, NULL, NULL, 0, 0, \
	       "refuse the commands that list keys") \
 \
	NESTED("udp-allow", 0, LIST, udp.allow, RELOAD, "NETWORKS", NULL, 0, 0, \
	       "answer UDP from these networks, in place of the interface's own") \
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
	OPTION("threads", 't', NUMBER, threads, RESTART, "COUNT", "4", 1, 256, \
	       "threads that serve sockets and rebuild an adopted store") \
	OPTION("conn-limit", 'c', NUMBER, connection_limit, RELOAD, "COUNT", "1024", 1, 1 << 24, \
	       "connections open at once") \
	OPTION("max-reqs-per-event", 'R', NUMBER, turn_requests, RELOAD, "COUNT", "128", 1, \
	       INT32_MAX, \
	       "requests of one connection before the others have their turn") \
	OPTION("buffer-limit", 0, MEBIBYTES, buffer_limit_bytes, RELOAD, "SIZE", NULL, MEBIBYTE, \
	       0, \
	       "memory for all unfinished requests and unsent replies (default: 64m, an eighth " \
	       "of the store or four of the largest values, whichever is most)") \
	OPTION("idle-timeout", 0, SECONDS, idle_timeout_s, RELOAD, "SECONDS", "0", 0, \
	       365 * DAY_S, \
	       "close a connection that has been silent for this long; 0 for never") \
 \
	OPTION("daemon", 'd', FLAG, daemon, RESTART, NULL, NULL, 0, 0, \
	       "go into the background once serving") \
	OPTION("pidfile", 'P', TEXT, pid_path, RESTART, "PATH", NULL, 0, 0, \
	       "write the process id here") \
	OPTION("user", 'u', TEXT, user, RESTART, "NAME", NULL, 0, 0, \
	       "when started by root, run as this user") \
	OPTION("enable-coredumps", 'r', FLAG, core_dumps, RESTART, NULL, NULL, 0, 0, \
	       "allow core dumps, which leave the store out") \
	OPTION("verbose", 'v', COUNT, verbosity, RELOAD, NULL, NULL, 0, 0, \
	       "log start and stop; given twice, every connection") \
	OPTION("extended", 'o', LIST, extended, RELOAD, "NAME[=VALUE],...", NULL, 0, 0, \
	       "memcached's extended options; idle_timeout and read_buf_mem_limit have an " \
	       "effect") \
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
	MEMCACHED_ONLY("enable-shutdown", 'A', IGNORED, NULL, \
	       "there is no shutdown command; send SIGTERM") \
	MEMCACHED_ONLY("disable-watch", 'W', IGNORED, NULL, \
	       "there is no watch command") \
	MEMCACHED_ONLY("prefix-delimiter", 'D', IGNORED, "CHARACTER", \
	       "memlane audit finds key prefixes by itself") \
	MEMCACHED_ONLY("napi-ids", 'N', IGNORED, "COUNT", \
	       "it is the data plane that gives each queue a core") \
	MEMCACHED_ONLY("memory-file", 'e', IGNORED, "PATH", \
	       "to keep the cache across restarts, give --store") \
 \
	MEMCACHED_ONLY("enable-ssl", 'Z', REFUSED, NULL, \
	       "memlane has no TLS and would serve in the clear; put a TLS proxy in front") \
	MEMCACHED_ONLY("enable-sasl", 'S', REFUSED, NULL, \
	       "memlane has no authentication and would serve anyone; restrict the network " \
	       "instead") \
	MEMCACHED_ONLY("auth-file", 'Y', REFUSED, "PATH", \
	       "memlane has no authentication and would serve anyone; restrict the network " \
	       "instead")
// clang-format on
