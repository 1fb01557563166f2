// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's connections count.

#pragma once

#define CONNECTION_COUNTERS(X)                                                                    \
	X(total_connections, "connections accepted")                                              \
	X(rejected_connections, "connections turned away at the limit")                           \
	X(listen_disabled_num, "times that accepting stopped for lack of descriptors or memory")  \
	X(bytes_read, "bytes received on connections")                                            \
	X(bytes_written, "bytes sent on connections")                                             \
	X(conn_yields, "turns that a connection ended with work left, to let others have theirs") \
	X(idle_kicks, "connections closed for their silence")                                     \
	X(buffer_refusals, "unfinished requests refused for their length, or for stalling")       \
	X(buffer_kicks, "connections closed at the buffer limit for not reading their replies")   \
	X(buffer_waits, "long requests that had to wait for memory at the buffer limit")
