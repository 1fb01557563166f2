// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A blocking client of the text protocol. No call waits longer than REMOTE_TIMEOUT_S for progress.

#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/options.h"
#include "common/proto/reply_parser.h"

#define REMOTE_TIMEOUT_S 5

// The row of --server, for settings with a field `const char *server`.
#define REMOTE_SERVER_OPTION(settings)                                                   \
	{                                                                                \
		"server", 's', OPTION_TEXT, offsetof(settings, server), "HOST:PORT",     \
			"127.0.0.1:11211", .help = "the server; [ADDRESS]:PORT for IPv6" \
	}

enum remote_transport {
	REMOTE_TCP,
	REMOTE_UDP
};

struct remote {
	const char *server;
	enum remote_transport transport;
	int socket;
	uint16_t request_id; // UDP: of the last request
	uint16_t next_sequence; // UDP: of the datagram that is due
	struct buffer input;
	size_t consumed; // how much of `input` has been handed out
};

// Connects to "HOST", "HOST:PORT" or "[ADDRESS]:PORT". `server` must outlive the remote.
int remote_open(struct remote *remote, const char *server, enum remote_transport transport,
		struct error *error);
void remote_close(struct remote *remote);

// Sends whole commands, line ends included. Over UDP they make one datagram.
int remote_send(struct remote *remote, struct span request, struct error *error);

// Sends what the buffer holds, and empties it.
int remote_flush(struct remote *remote, struct buffer *request, struct error *error);

// What the reads below hand out lasts until the next read.

// Reads a line, without its end. The protocol's error lines fail with -EREMOTEIO.
int remote_read_line(struct remote *remote, struct span *line, struct error *error);

// Reads a reply with its data block, and after VALUE or LVALUE also the END, so it does not suit a
// get of several keys. Error lines fail with -EREMOTEIO, and `reply` then holds them.
int remote_read_reply(struct remote *remote, struct parsed_reply *reply, struct error *error);

// Reads a data block of `length` bytes and the line end after it.
int remote_read_data(struct remote *remote, uint64_t length, struct span *data,
		     struct error *error);

// Reads a data block, and the END that follows it.
int remote_read_last_data(struct remote *remote, uint64_t length, struct span *data,
			  struct error *error);

// Reads the reply to a get of `key` alone: 1 for a hit, 0 for a miss.
int remote_read_value(struct remote *remote, struct span key, struct span *value,
		      struct error *error);

// Reads one line of a reply to stats: 1 for "STAT name value", 0 for the line that ends it.
int remote_read_stat(struct remote *remote, struct span *name, struct span *value,
		     struct error *error);

// Deletes a key: 1 if it was there, 0 if not.
int remote_delete(struct remote *remote, const char *key, struct error *error);

// Fails with a message that shows a line which the caller did not expect.
int remote_refuse_line(const struct remote *remote, struct span line, struct error *error);
