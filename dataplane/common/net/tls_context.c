// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads certificates and keys into an OpenSSL context.

#include "common/net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

// OpenSSL's first error is the deepest, and so the nearest to the cause.
static int refuse_file(const char *what, const char *path, const char *cure, struct error *error) {
	unsigned long code = ERR_peek_error();
	const char *reason = ERR_reason_error_string(code);
	ERR_clear_error();
	if (ERR_SYSTEM_ERROR(code))
		return error_set(error, -ERR_GET_REASON(code), "cannot read the %s %s: %s", what,
				 path, strerror(ERR_GET_REASON(code)));
	return error_set(error, -EINVAL, "cannot use the %s %s: %s; %s", what, path,
			 reason != NULL ? reason : "unknown error", cure);
}

// Without this, OpenSSL would ask at the terminal.
// NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL gives the type
static int refuse_passphrase(UNUSED char *target, UNUSED int capacity, UNUSED int encrypts,
			     UNUSED void *context) {
	return -1;
}

static int load_identity(SSL_CTX *context, const struct tls_files *files, struct error *error) {
	const char *key = files->key != NULL ? files->key : files->chain;
	if (!SSL_CTX_use_certificate_chain_file(context, files->chain))
		return refuse_file("certificate", files->chain, "give a PEM file", error);
	// A key of another algorithm loads without complaint, so the pair is checked as well.
	if ((!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) &&
	     !SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_ASN1)) ||
	    !SSL_CTX_check_private_key(context))
		return refuse_file("key", key,
				   "give the certificate's own key, as PEM or DER, without a "
				   "passphrase",
				   error);
	ERR_clear_error();
	return 0;
}

static int load_trust(SSL_CTX *context, bool is_server, const char *path, struct error *error) {
	if (path == NULL) {
		if (!is_server)
			SSL_CTX_set_default_verify_paths(context);
		return 0;
	}
	if (!SSL_CTX_load_verify_file(context, path))
		return refuse_file("CA certificate", path, "give a PEM file", error);
	if (is_server)
		SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(path));
	return 0;
}

int tls_context_open(SSL_CTX **opened, bool is_server, const struct tls_files *files,
		     struct error *error) {
	ERR_clear_error();
	SSL_CTX *context = SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method());
	if (context == NULL)
		return error_set(error, -ENOMEM,
				 "cannot set up TLS; check OpenSSL's configuration");
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE |
					  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
					  SSL_MODE_RELEASE_BUFFERS);
	// A record then takes one recv(), and not one for its header and one for its body.
	SSL_CTX_set_read_ahead(context, true);
	SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
	int status = files->chain != NULL ? load_identity(context, files, error) : 0;
	if (status == 0)
		status = load_trust(context, is_server, files->ca, error);
	if (status == 0)
		*opened = context;
	else
		SSL_CTX_free(context);
	return status;
}

void tls_context_close(SSL_CTX *context) {
	SSL_CTX_free(context);
}
