// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// TLS on a connected socket, for servers and clients alike, behind calls that work as recv() and
// send() do. They block only if the socket does, and never raise SIGPIPE.

#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <sys/socket.h>

// The most that one record holds.
#define TLS_RECORD_BYTES (16 * KIBIBYTE)

struct ssl_ctx_st; // OpenSSL's SSL_CTX

struct tls_files {
	const char *chain; // our certificate and its issuers; NULL for none
	const char *key; // NULL if it is in `chain`
	const char *ca; // whom we trust; for a client, NULL means the system's authorities
};

// Reads the files. A client's context verifies the server.
int tls_context_open(struct ssl_ctx_st **opened, bool is_server, const struct tls_files *files,
		     struct error *error);
// Also of NULL. Its connections can go on.
void tls_context_close(struct ssl_ctx_st *context);

// One thread uses it at a time.
struct tls;

// These two return NULL if memory is short. `verify_mode` has OpenSSL's SSL_VERIFY_ flags. `name`
// is the host name or the address that the server's certificate must have.
struct tls *tls_accept(struct ssl_ctx_st *context, int socket, int verify_mode);
struct tls *tls_connect(struct ssl_ctx_st *context, int socket, const char *name);
// Tells the peer that nothing more will come, if the socket takes that at once.
void tls_shutdown(struct tls *tls);
// Also of NULL. It sends nothing, and leaves the socket open.
void tls_free(struct tls *tls);

// The next three fail with -1 and errno. EAGAIN asks for another call once the socket is readable,
// or writable if tls_wants_write(). EPROTO means that tls_fault() has the cause.

// Returns 0 once the handshake is over. It comes before any other I/O.
int tls_handshake(struct tls *tls);
ssize_t tls_receive(struct tls *tls, void *target, size_t capacity);
// If it does not take all the bytes, the next call must begin with those that it left.
ssize_t tls_send(struct tls *tls, const void *bytes, size_t length);
// The same for bytes that lie in several pieces.
ssize_t tls_send_pieces(struct tls *tls, const struct iovec *pieces, size_t count);

bool tls_is_established(const struct tls *tls);
bool tls_was_resumed(const struct tls *tls);
bool tls_wants_write(const struct tls *tls);
// Whether tls_receive() may have more although the socket is empty, so that epoll would not tell.
bool tls_has_input(const struct tls *tls);
// About how much memory an unfinished handshake or record takes.
size_t tls_held_bytes(const struct tls *tls);
// A static text; NULL unless a call has failed with EPROTO.
const char *tls_fault(const struct tls *tls);

// For a socket that may have no TLS.
static inline ssize_t tls_or_plain_receive(struct tls *tls, int socket, void *target,
					   size_t capacity) {
	return LIKELY(tls == NULL) ? recv(socket, target, capacity, 0)
				   : tls_receive(tls, target, capacity);
}

static inline ssize_t tls_or_plain_send(struct tls *tls, int socket, const void *bytes,
					size_t length) {
	return LIKELY(tls == NULL) ? send(socket, bytes, length, MSG_NOSIGNAL)
				   : tls_send(tls, bytes, length);
}
