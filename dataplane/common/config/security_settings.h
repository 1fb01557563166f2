// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memcached's flags for TLS and passwords, which memlane-control and memlane-router both take. Its
// -o ssl_* options are long options here too. control_options.h explains the columns.

#pragma once

#include "common/base/options.h"
#include "common/base/span.h"
#include "common/proto/protocol.h"

// memcached's numbers.
enum verify_mode {
	VERIFY_NONE,
	VERIFY_REQUEST,
	VERIFY_REQUIRE,
	VERIFY_ONCE, // the same as VERIFY_REQUIRE, since no handshake is ever repeated
};

// What the prefix of an address in --listen asks for.
enum listen_tls {
	LISTEN_AS_SET, // no prefix: as -Z and --ssl-verify-mode say
	LISTEN_NOTLS,
	LISTEN_BTLS, // TLS, with no client certificate
	LISTEN_MTLS, // TLS, with a client certificate
};

struct security_settings {
	bool tls;
	const char *chain_cert;
	const char *key;
	const char *ca_cert;
	uint64_t verify_mode; // an enum verify_mode
	const char *ciphers;
	uint64_t min_version; // the x of TLS 1.x
	bool session_cache;
	const char *auth_file;
	bool sasl;
};

// clang-format off
#define SECURITY_OPTIONS(NESTED) \
	NESTED("enable-ssl", 'Z', FLAG, serving.security.tls, RESTART, NULL, NULL, 0, 0, \
	       "serve TCP with TLS, except at addresses of --listen that begin with notls:") \
	NESTED("ssl-chain-cert", 0, TEXT, serving.security.chain_cert, RESTART, "FILE", NULL, 0, 0, \
	       "the server's certificate and its issuers, as PEM; SIGHUP reads it again") \
	NESTED("ssl-key", 0, TEXT, serving.security.key, RESTART, "FILE", NULL, 0, 0, \
	       "that certificate's key, as PEM or DER, unless it is in the same file") \
	NESTED("ssl-ca-cert", 0, TEXT, serving.security.ca_cert, RESTART, "FILE", NULL, 0, 0, \
	       "the CAs that sign clients' certificates") \
	NESTED("ssl-verify-mode", 0, NUMBER, serving.security.verify_mode, RESTART, "MODE", "0", 0, \
	       VERIFY_ONCE, \
	       "a client's certificate is 0 not asked for, 1 optional, 2 or 3 required") \
	NESTED("ssl-ciphers", 0, TEXT, serving.security.ciphers, RESTART, "LIST", NULL, 0, 0, \
	       "OpenSSL's list of ciphers for TLS 1.2 and older") \
	NESTED("ssl-min-version", 0, NUMBER, serving.security.min_version, RESTART, "MINOR", "2", 0, \
	       3, \
	       "the oldest version to accept: 2 for TLS 1.2, 3 for TLS 1.3") \
	NESTED("ssl-session-cache", 0, FLAG, serving.security.session_cache, RESTART, NULL, NULL, 0, \
	       0, \
	       "let clients resume TLS sessions") \
	NESTED("auth-file", 'Y', TEXT, serving.security.auth_file, RESTART, "FILE", NULL, 0, 0, \
	       "clients must log in with a USER:PASSWORD of this file; SIGHUP reads it again") \
	NESTED("enable-sasl", 'S', FLAG, serving.security.sasl, RESTART, NULL, NULL, 0, 0, \
	       "binary clients log in with SASL PLAIN; without --auth-file, the passwords are in " \
	       "the file $MEMCACHED_SASL_PWDB")
// clang-format on

static inline bool security_has_passwords(const struct security_settings *settings) {
	return settings->auth_file != NULL || settings->sasl;
}

static inline bool security_is_on(const struct security_settings *settings) {
	return settings->tls || security_has_passwords(settings);
}

// Takes the next address off a value of --listen. False if none is left.
static inline bool listen_take_address(const char **rest, struct span *address) {
	*rest += strspn(*rest, ",; ");
	*address = (struct span){*rest, strcspn(*rest, ",; ")};
	*rest += address->length;
	return address->length > 0;
}

// Takes any prefix off one address of --listen.
enum listen_tls listen_take_prefix(struct span *address);

// Refuses settings that contradict each other, or that would protect less than they seem to.
// `listen` and `protocol` are those options' values. It reads no file.
int security_settings_check(const struct security_settings *settings,
			    const struct option_list *listen, enum session_protocol protocol,
			    struct error *error);
