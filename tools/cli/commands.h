// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The subcommands of memlane. Each gets the arguments from its own name on, and returns the exit
// status.

#pragma once

#include "common/base/options.h"

// X(name, summary)
#define MEMLANE_COMMANDS(X)                                               \
	X(up, "run the control plane and the data plane on an interface") \
	X(plan, "recommend a configuration for this host")                \
	X(doctor, "check this host against a configuration")              \
	X(selftest, "check every queue of a server from another host")    \
	X(get, "read keys, over TCP or UDP")                              \
	X(set, "store a value")                                           \
	X(delete, "delete a key")                                         \
	X(copy, "copy a live memcached, memlane or cluster")              \
	X(locate, "show which servers of a cluster hold a key")           \
	X(routes, "print a router's configuration for a cluster")         \
	X(stats, "print the statistics of a server or a cluster")         \
	X(top, "watch the load of a server or a cluster")                 \
	X(audit, "show what is in the cache, by key prefix")              \
	X(hot, "show the most read and written keys")                     \
	X(watch, "print requests as they happen, with their clients")     \
	X(bench, "load a server and check every reply")                   \
	X(pktgen, "write a pcap and a script for Pktgen-DPDK")            \
	X(fsck, "check a store that is not in use")

#define COMMAND_DECLARATION(name, summary) int name##_main(int argc, char **argv);
MEMLANE_COMMANDS(COMMAND_DECLARATION)
