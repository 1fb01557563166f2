// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/credentials.h"

#include <errno.h>
#include <stdio.h>

static void keep_first(void *context, struct span user, struct span password) {
	struct credentials *credentials = context;
	if (credentials->login[0] == '\0')
		snprintf(credentials->login, sizeof(credentials->login),
			 "set auth 0 0 %zu\r\n%.*s %.*s\r\n", user.length + 1 + password.length,
			 SPAN_FORMAT(user), SPAN_FORMAT(password));
}

static int open_tls(struct credentials *credentials, const struct credential_settings *settings,
		    struct error *error) {
	const char *name = settings->tls_name;
	if (settings->tls_key != NULL && settings->tls_cert == NULL)
		return error_set(error, -EINVAL, "tls-key needs its certificate; give tls-cert");
	// To OpenSSL, a name that begins with a dot matches every host under it.
	if (name != NULL && (name[0] == '\0' || name[0] == '.' || strlen(name) > HOST_LIMIT_BYTES))
		return error_set(error, -EINVAL, "tls-name takes one host's name, not '%.60s'",
				 name);
	snprintf(credentials->tls_name, sizeof(credentials->tls_name), "%s", name ? name : "");
	struct tls_files files = {settings->tls_cert, settings->tls_key, settings->tls_ca};
	return tls_context_open(&credentials->tls_context, false, &files, error);
}

int credentials_open(struct credentials *credentials, const struct credential_settings *settings,
		     struct error *error) {
	*credentials = (struct credentials){0};
	int status = credentials_use_tls(settings) ? open_tls(credentials, settings, error) : 0;
	if (status == 0 && settings->auth_file != NULL)
		status = password_file_read(settings->auth_file, keep_first, credentials, error);
	return status;
}

void credentials_close(struct credentials *credentials) {
	tls_context_close(credentials->tls_context);
	explicit_bzero(credentials, sizeof(*credentials));
}

struct tls *credentials_connect(const struct credentials *credentials, int socket,
				const char *host) {
	return tls_connect(credentials->tls_context, socket,
			   credentials->tls_name[0] != '\0' ? credentials->tls_name : host);
}
