// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/tls.h"

#include "common/base/buffer.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>

// A handshake has a buffer for reading, one for writing and one for its messages.
#define HANDSHAKE_BYTES (3 * TLS_RECORD_BYTES)
// One call encrypts no more, so that a thread's other connections get their turn.
#define SEND_LIMIT_BYTES (16 * TLS_RECORD_BYTES)
// A server's call reads the socket only so often. OpenSSL would go on for as long as a client sends
// records without data.
#define READ_LIMIT 32

struct tls {
	SSL *ssl;
	int socket;
	unsigned read_count; // in this call
	bool is_established;
	bool wants_read, wants_write; // what the last call that stopped was waiting for
	bool is_sending; // a record has been encrypted, and has not all gone
	bool has_ended; // nothing more can be received
	int failure; // the errno that ended it; 0 if the peer closed it
	const char *fault;
};

// OpenSSL's own socket BIO uses write(), whose SIGPIPE would kill an application of libmemlane.
static BIO_METHOD *socket_method;

static int socket_write(BIO *bio, const char *bytes, int length) {
	const struct tls *tls = BIO_get_data(bio);
	ssize_t count = TEMP_FAILURE_RETRY(send(tls->socket, bytes, (size_t)length, MSG_NOSIGNAL));
	BIO_clear_retry_flags(bio);
	if (count < 0 && errno == EAGAIN)
		BIO_set_retry_write(bio);
	return (int)count;
}

static int socket_read(BIO *bio, char *target, int capacity) {
	struct tls *tls = BIO_get_data(bio);
	bool yields = SSL_is_server(tls->ssl) && ++tls->read_count > READ_LIMIT;
	ssize_t count =
		yields ? -1 : TEMP_FAILURE_RETRY(recv(tls->socket, target, (size_t)capacity, 0));
	BIO_clear_retry_flags(bio);
	if (yields || (count < 0 && errno == EAGAIN))
		BIO_set_retry_read(bio);
	tls->has_ended |= count == 0;
	return (int)count;
}

static long socket_control(UNUSED BIO *bio, int command, UNUSED long number, UNUSED void *pointer) {
	return command == BIO_CTRL_FLUSH;
}

static void make_socket_method(void) {
	socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "memlane socket");
	if (socket_method == NULL)
		return;
	BIO_meth_set_write(socket_method, socket_write);
	BIO_meth_set_read(socket_method, socket_read);
	BIO_meth_set_ctrl(socket_method, socket_control);
}

static struct tls *tls_create(SSL_CTX *context, int socket, int verify_mode) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_socket_method);
	struct tls *tls = socket_method != NULL ? malloc(sizeof(*tls)) : NULL;
	if (tls == NULL)
		return NULL;
	*tls = (struct tls){SSL_new(context), socket, .wants_read = true};
	BIO *bio = tls->ssl != NULL ? BIO_new(socket_method) : NULL;
	if (bio == NULL) {
		tls_free(tls);
		return NULL;
	}
	BIO_set_data(bio, tls);
	BIO_set_init(bio, true);
	SSL_set_bio(tls->ssl, bio, bio);
	SSL_set_verify(tls->ssl, verify_mode, NULL);
	return tls;
}

struct tls *tls_accept(SSL_CTX *context, int socket, int verify_mode) {
	struct tls *tls = tls_create(context, socket, verify_mode);
	if (tls == NULL)
		return NULL;
	// A session that began without a certificate must not be resumed where one is required.
	SSL_set_session_id_context(tls->ssl, (const unsigned char *)&verify_mode,
				   sizeof(verify_mode));
	SSL_set_accept_state(tls->ssl);
	return tls;
}

struct tls *tls_connect(SSL_CTX *context, int socket, const char *name) {
	struct tls *tls = tls_create(context, socket, SSL_VERIFY_PEER);
	if (tls == NULL)
		return NULL;
	SSL_set_connect_state(tls->ssl);
	SSL_set_hostflags(tls->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), name) ||
	    (SSL_set1_host(tls->ssl, name) && SSL_set_tlsext_host_name(tls->ssl, name)))
		return tls;
	tls_free(tls);
	return NULL;
}

void tls_shutdown(struct tls *tls) {
	if (tls->is_established && tls->failure == 0)
		SSL_shutdown(tls->ssl);
	ERR_clear_error();
}

void tls_free(struct tls *tls) {
	if (tls != NULL)
		SSL_free(tls->ssl);
	free(tls);
}

// SSL_get_error() is right only if the thread had no errors queued before the call.
static void begin_call(struct tls *tls) {
	ERR_clear_error();
	tls->wants_write = false;
}

static const char *find_fault(const struct tls *tls) {
	unsigned long code = ERR_peek_error();
	const char *reason = ERR_reason_error_string(code);
	if (ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED)
		return X509_verify_cert_error_string(SSL_get_verify_result(tls->ssl));
	return reason != NULL ? reason : "unknown error";
}

// Records why a call did not succeed, and returns the errno for it: 0 if the peer has closed. Every
// reply says how long it is, so a close that TLS did not announce can hide nothing.
static int end_failed_call(struct tls *tls, int result) {
	int cause = errno;
	int kind = SSL_get_error(tls->ssl, result);
	tls->wants_read |= kind == SSL_ERROR_WANT_READ;
	tls->wants_write = kind == SSL_ERROR_WANT_WRITE;
	if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
		return EAGAIN;
	if (kind == SSL_ERROR_SSL && !tls->has_ended) {
		tls->fault = find_fault(tls);
		tls->failure = EPROTO;
	} else if (kind == SSL_ERROR_SYSCALL && !tls->has_ended) {
		tls->failure = cause != 0 ? cause : ECONNRESET;
	}
	tls->has_ended = true;
	ERR_clear_error();
	return tls->failure;
}

static int fail_with(int code) {
	errno = code != 0 ? code : ECONNRESET;
	return -1;
}

int tls_handshake(struct tls *tls) {
	tls->read_count = 0;
	begin_call(tls);
	int result = SSL_do_handshake(tls->ssl);
	if (result <= 0)
		return fail_with(end_failed_call(tls, result));
	tls->is_established = true;
	tls->wants_read = false;
	return 0;
}

ssize_t tls_receive(struct tls *tls, void *target, size_t capacity) {
	size_t total = 0;
	tls->read_count = 0;
	tls->wants_read = false;
	while (!tls->has_ended && total < capacity && (total == 0 || SSL_has_pending(tls->ssl))) {
		size_t count;
		begin_call(tls);
		if (SSL_read_ex(tls->ssl, (char *)target + total, capacity - total, &count))
			total += count;
		else if (end_failed_call(tls, 0) == EAGAIN)
			return total > 0 ? (ssize_t)total : fail_with(EAGAIN);
	}
	return total > 0 || tls->failure == 0 ? (ssize_t)total : fail_with(tls->failure);
}

// OpenSSL is given one record at a time, or it might want more offered again than a caller has at
// hand.
ssize_t tls_send(struct tls *tls, const void *bytes, size_t length) {
	size_t total = 0;
	bool had_ended = tls->has_ended;
	if (tls->failure != 0)
		return fail_with(tls->failure);
	for (size_t count; total < length; total += count) {
		begin_call(tls);
		tls->is_sending = !SSL_write_ex(tls->ssl, (const char *)bytes + total,
						MIN(length - total, TLS_RECORD_BYTES), &count);
		if (tls->is_sending) {
			int code = end_failed_call(tls, 0);
			// What the peer sent before it went can still be received.
			tls->has_ended = had_ended || tls->fault != NULL;
			return total > 0 ? (ssize_t)total : fail_with(code);
		}
	}
	return (ssize_t)total;
}

// The pieces are joined into full records, since each record costs a system call.
ssize_t tls_send_pieces(struct tls *tls, const struct iovec *pieces, size_t count) {
	char storage[TLS_RECORD_BYTES];
	size_t total = 0;
	for (size_t offset = 0; count > 0 && total < SEND_LIMIT_BYTES;) {
		struct buffer record = buffer_fixed(storage, sizeof(storage));
		while (count > 0 && record.length < record.capacity) {
			size_t length =
				MIN(pieces->iov_len - offset, record.capacity - record.length);
			buffer_append(&record,
				      (struct span){(char *)pieces->iov_base + offset, length});
			if ((offset += length) < pieces->iov_len)
				break;
			offset = 0;
			pieces++;
			count--;
		}
		ssize_t sent = tls_send(tls, record.data, record.length);
		if (sent < 0)
			return total > 0 ? (ssize_t)total : -1;
		total += (size_t)sent;
		if ((size_t)sent < record.length)
			break;
	}
	return (ssize_t)total;
}

bool tls_is_established(const struct tls *tls) {
	return tls->is_established;
}

bool tls_was_resumed(const struct tls *tls) {
	return SSL_session_reused(tls->ssl);
}

bool tls_wants_write(const struct tls *tls) {
	return tls->wants_write;
}

bool tls_has_input(const struct tls *tls) {
	return tls->has_ended || (!tls->wants_read && SSL_has_pending(tls->ssl));
}

size_t tls_held_bytes(const struct tls *tls) {
	if (!tls->is_established)
		return SSL_in_before(tls->ssl) ? 0 : HANDSHAKE_BYTES;
	return TLS_RECORD_BYTES * ((size_t)tls->is_sending + (SSL_has_pending(tls->ssl) != 0));
}

const char *tls_fault(const struct tls *tls) {
	return tls->fault;
}
