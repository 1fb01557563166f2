// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What becomes of packets and datagrams. Lcores write these into the store, so a row's position
// is part of the format: add rows at the end.
//
// Every request ends in exactly one way:
//   udp_requests = udp_answered_* + udp_handed_off + udp_dropped_*

#pragma once

#define UDP_COUNTERS(X)                                                                           \
	X(udp_requests, "datagrams received by either plane")                                     \
	X(udp_answered_dataplane, "requests that an lcore answered")                              \
	X(udp_answered_control, "requests answered from the control plane's own socket")          \
	X(udp_handed_off, "requests that an lcore passed to the control plane")                   \
	X(udp_dropped_malformed, "packets with a broken IP, UDP or frame header")                 \
	X(udp_dropped_checksum, "packets with a wrong checksum")                                  \
	X(udp_dropped_foreign, "packets for another address, port or protocol, and fragments")    \
	X(udp_dropped_bad_source, "requests from a broadcast, multicast or null address or port") \
	X(udp_dropped_not_allowed, "requests from outside the allow-list")                        \
	X(udp_dropped_multipart, "requests that claim to span several datagrams")                 \
	X(udp_dropped_not_request, "datagrams that hold no command, such as reflected replies")   \
	X(udp_dropped_rate_limited,                                                               \
	  "requests from a source that is over its limit of reply bytes")                         \
	X(udp_dropped_control_silent, "requests that came while the control plane was silent")    \
	X(udp_dropped_handoff_full, "requests that did not fit in a ring to the control plane")   \
	X(udp_dropped_no_buffer, "requests whose reply found no packet buffers")                  \
	X(udp_dropped_transmit, "requests whose reply the transmit queue or the socket refused")  \
	X(udp_handoffs_answered, "handed-off requests that the control plane answered")           \
	X(udp_handoffs_lost, "handed-off requests whose reply the control plane could not send")  \
	X(udp_refused_too_large, "requests answered with an error for their keys or reply size")  \
	X(udp_bytes_read, "bytes of admitted requests, without the frame header")                 \
	X(udp_bytes_written, "bytes of replies, without the frame headers")                       \
	X(dataplane_bursts, "polls that brought at least one packet")                             \
	X(dataplane_busy_us, "microseconds that lcores spent on packets")                         \
	X(dataplane_turns, "turns of the polling loop, which show that an lcore is alive")        \
	X(udp_dropped_overload, "requests shed so that a flood leaves room for TCP")              \
	X(udp_replies_fragmented, "replies that an lcore cut into IP fragments for a small MTU")
