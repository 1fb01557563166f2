// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The protocol that a connection speaks, in the order of the words of --protocol.

#pragma once

enum session_protocol {
	PROTOCOL_AUTO, // the first byte decides
	PROTOCOL_ASCII,
	PROTOCOL_BINARY,
};
