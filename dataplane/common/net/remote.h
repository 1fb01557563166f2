// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A blocking connection to one server, for the tools that read stats or must choose every
// byte that they send. No call waits longer than REMOTE_TIMEOUT_S for progress.

#pragma once

#include "common/base/byte_queue.h"
#include "common/base/options.h"
#include "common/net/credentials.h"
#include "common/proto/reply_parser.h"

#define REMOTE_TIMEOUT_S 5

// The row of --server, for settings with a field `const char *server`.
#define REMOTE_SERVER_OPTION(settings) \
	{"server",                     \
	 's',                          \
	 OPTION_TEXT,                  \
	 offsetof(settings, server),   \
	 "HOST:PORT",                  \
	 "127.0.0.1:11211",            \
	 .help = "the server; [ADDRESS]:PORT for IPv6"}

enum remote_transport {
	REMOTE_TCP,
	REMOTE_UDP, // the caller sends on `socket` and fills `input` by itself
};

struct remote {
	const char *server;
	int socket;
	struct byte_queue input;
	struct tls *tls; // or NULL
};

// `server` is the value of --server: "HOST", "HOST:PORT" or "[ADDRESS]:PORT".
int remote_parse_server(const char *server, struct host_port *name, struct error *error);

// Finds the address of the server that a socket of `type` would be connected to.
int remote_find_address(const char *server, int type, union socket_address *address,
			struct error *error);

// Refuses a key that would not be one word of a command.
int remote_check_key(const char *key, struct error *error);

// What to check when a server cannot be reached with a socket of this type.
const char *remote_cure(int type);

// For callers that do their own I/O. Returns a connected, blocking socket of `type` whose calls
// time out, or a negative errno.
int remote_open_socket(const char *server, int type, struct error *error);

// Explains the errno of a failed call on such a socket, and returns it negated.
int remote_failed(const char *server, int type, int code, struct error *error);

// `server` must outlive the remote.
int remote_open(struct remote *remote, const char *server, enum remote_transport transport,
		struct error *error);
// The same over TCP, with the handshake and the login that the settings ask for. A failure leaves
// nothing open.
int remote_open_as(struct remote *remote, const char *server,
		   const struct credential_settings *settings, struct error *error);
void remote_close(struct remote *remote);

// send() and recv(), for a caller that polls the socket itself. Bytes that were not taken must
// begin the next send. Do not wait for input while remote_has_input(): the socket no longer shows
// it.
ssize_t remote_send_some(struct remote *remote, const void *bytes, size_t length);
ssize_t remote_receive_some(struct remote *remote, void *target, size_t capacity);
bool remote_has_input(const struct remote *remote);

// Sends whole commands, line ends included.
int remote_send(struct remote *remote, struct span request, struct error *error);

// Sends what the buffer holds, and empties it.
int remote_flush(struct remote *remote, struct buffer *request, struct error *error);

// Adds what has come to `input`, for a caller that parses that itself. It waits if nothing has.
int remote_receive(struct remote *remote, struct error *error);

// What the reads below hand out lasts until the next read.

// Reads a line, without its end. The protocol's error lines fail with -EREMOTEIO.
int remote_read_line(struct remote *remote, struct span *line, struct error *error);

// Reads the whole reply to a command with one key. Error lines fail with -EREMOTEIO, and `reply`
// then holds them.
int remote_read_reply(struct remote *remote, struct parsed_reply *reply, struct error *error);

// Reads the reply to a get of `key` alone: 1 for a hit, 0 for a miss.
int remote_read_value(struct remote *remote, struct span key, struct span *value,
		      struct error *error);

// Reads one line of a reply to stats: 1 for "STAT name value", 0 for the line that ends it.
int remote_read_stat(struct remote *remote, struct span *name, struct span *value,
		     struct error *error);

// Deletes a key: 1 if it was there, 0 if not.
int remote_delete(struct remote *remote, const char *key, struct error *error);

// Whether a read failed with this error because the server wants a login first.
bool remote_wants_password(const struct error *error);

// Fails with a message that shows a line which the caller did not expect.
int remote_refuse_line(const struct remote *remote, struct span line, struct error *error);
