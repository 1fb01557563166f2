// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a client needs for a server that has TLS or passwords. The `memlane` command takes these
// settings as flags, and libmemlane as keys of [client].
//
// A client logs in with a `set` whose value is the password, which a server without passwords would
// store for all to read. So it first sends LOGIN_PROBE, and logs in only if the answer is
// LOGIN_DEMAND.

#pragma once

#include "common/base/options.h"
#include "common/base/span.h"
#include "common/net/host_port.h"
#include "common/net/password_file.h"
#include "common/net/tls.h"

#define LOGIN_PROBE "version\r\n"
#define LOGIN_DEMAND "CLIENT_ERROR unauthenticated"
#define LOGIN_SUCCESS "STORED"

// Whether a reply begins with what a server says before the login. It takes a `set` for an attempt
// to log in, and so has other answers than LOGIN_DEMAND to that.
static inline bool reply_wants_login(struct span reply) {
	return span_starts_with(reply, SPAN(LOGIN_DEMAND)) ||
	       span_starts_with(reply, SPAN("CLIENT_ERROR auth")) ||
	       span_starts_with(reply, SPAN("CLIENT_ERROR bad authentication"));
}

struct credential_settings {
	bool tls; // each of the next four implies it
	const char *tls_ca;
	const char *tls_cert;
	const char *tls_key;
	const char *tls_name;
	const char *auth_file;
};

// Rows for a table whose settings hold a struct credential_settings at the offset `base`. `prefix`
// is a string literal that begins each name.
// clang-format off
#define CREDENTIAL_FIELD(base, name) ((base) + offsetof(struct credential_settings, name))
#define CREDENTIAL_OPTION_ROWS(prefix, base) \
	{prefix "tls", 0, OPTION_FLAG, CREDENTIAL_FIELD(base, tls), \
	 .help = "connect with TLS, and verify the server; the other tls options imply it"}, \
	{prefix "tls-ca", 0, OPTION_TEXT, CREDENTIAL_FIELD(base, tls_ca), "FILE", \
	 .help = "trust these CA certificates, in place of the system's"}, \
	{prefix "tls-cert", 0, OPTION_TEXT, CREDENTIAL_FIELD(base, tls_cert), "FILE", \
	 .help = "show the server this certificate"}, \
	{prefix "tls-key", 0, OPTION_TEXT, CREDENTIAL_FIELD(base, tls_key), "FILE", \
	 .help = "that certificate's key, unless it is in the same file"}, \
	{prefix "tls-name", 0, OPTION_TEXT, CREDENTIAL_FIELD(base, tls_name), "NAME", \
	 .help = "the name in the server's certificate, if not the host that is connected to"}, \
	{prefix "auth-file", 0, OPTION_TEXT, CREDENTIAL_FIELD(base, auth_file), "FILE", \
	 .help = "log in with the first USER:PASSWORD of this file"}
// clang-format on

static inline bool credentials_use_tls(const struct credential_settings *settings) {
	return settings->tls || settings->tls_ca || settings->tls_cert || settings->tls_key ||
	       settings->tls_name;
}

static inline bool credentials_are_given(const struct credential_settings *settings) {
	return credentials_use_tls(settings) || settings->auth_file != NULL;
}

// The settings' files, once read. It refers to nothing of the settings.
struct credentials {
	struct ssl_ctx_st *tls_context; // NULL without TLS
	char tls_name[HOST_LIMIT_BYTES + 1]; // empty for each server's own
	char login[PASSWORD_LINE_LIMIT_BYTES + 32]; // the whole request; empty without a password
};

// End with credentials_close(), also after a failure.
int credentials_open(struct credentials *credentials, const struct credential_settings *settings,
		     struct error *error);
void credentials_close(struct credentials *credentials);

// Begins TLS with `host` on the socket. NULL if memory is short.
struct tls *credentials_connect(const struct credentials *credentials, int socket,
				const char *host);
