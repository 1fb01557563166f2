// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/security_settings.h"

#include <errno.h>

enum listen_tls listen_take_prefix(struct span *address) {
	static const char *const prefixes[] = {
		[LISTEN_NOTLS] = "notls:", [LISTEN_BTLS] = "btls:", [LISTEN_MTLS] = "mtls:"};
	for (enum listen_tls choice = LISTEN_NOTLS; choice <= LISTEN_MTLS; choice++) {
		if (span_starts_with(*address, span_of(prefixes[choice]))) {
			*address = span_skip(*address, strlen(prefixes[choice]));
			return choice;
		}
	}
	return LISTEN_AS_SET;
}

static bool listens_with(const struct option_list *listen, enum listen_tls choice) {
	for (size_t i = 0; i < listen->count; i++) {
		struct span address;
		for (const char *rest = listen->values[i]; listen_take_address(&rest, &address);)
			if (listen_take_prefix(&address) == choice)
				return true;
	}
	return false;
}

static int check_tls(const struct security_settings *settings, const struct option_list *listen,
		     struct error *error) {
	bool verifies = settings->verify_mode != VERIFY_NONE || listens_with(listen, LISTEN_MTLS);
	if (!settings->tls && (settings->chain_cert || settings->key || settings->ca_cert ||
			       verifies || listens_with(listen, LISTEN_BTLS)))
		return error_set(error, -EINVAL,
				 "TLS is set up but not turned on, so clients would be served in "
				 "the clear; add -Z (enable-ssl)");
	if (settings->tls && settings->chain_cert == NULL)
		return error_set(error, -EINVAL,
				 "-Z needs a certificate; give --ssl-chain-cert FILE");
	if (verifies && settings->ca_cert == NULL)
		return error_set(error, -EINVAL,
				 "clients' certificates cannot be verified without their CA; give "
				 "--ssl-ca-cert FILE");
	return 0;
}

int security_settings_check(const struct security_settings *settings,
			    const struct option_list *listen, enum session_protocol protocol,
			    struct error *error) {
	if (settings->sasl && protocol == PROTOCOL_ASCII)
		return error_set(error, -EINVAL,
				 "-S is for the binary protocol; remove -B ascii, or use -Y alone");
	if (!settings->sasl && settings->auth_file != NULL && protocol == PROTOCOL_BINARY)
		return error_set(error, -EINVAL, "with -B binary, clients log in by SASL; add -S");
	return check_tls(settings, listen, error);
}
