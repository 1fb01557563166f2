// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/serving_settings.h"

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/net/host_port.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>

// memcached's -o list. The first pattern that matches decides. With neither an option nor a
// refusal, it is ignored.
static const struct extended_row {
	const char *pattern; // for fnmatch()
	const char *option; // our name for it
	const char *refusal;
	const char *excuse; // why it is ignored, if not for the usual reason
	bool zero_is_off; // to memcached; the timeout is off by default, and the limit never is
} extended_rows[] = {
	{"idle_timeout", .option = "idle-timeout", .zero_is_off = true},
	{"read_buf_mem_limit", .option = "buffer-limit", .zero_is_off = true},
	{"ssl_chain_cert", .option = "ssl-chain-cert"},
	{"ssl_key", .option = "ssl-key"},
	{"ssl_ca_cert", .option = "ssl-ca-cert"},
	{"ssl_verify_mode", .option = "ssl-verify-mode"},
	{"ssl_ciphers", .option = "ssl-ciphers"},
	{"ssl_min_version", .option = "ssl-min-version"},
	{"ssl_session_cache", .option = "ssl-session-cache"},
	{"ssl_keyformat", .excuse = "a key is read as PEM or DER, whichever it is"},
	{"ssl_wbuf_size", .excuse = "replies are encrypted 16 KiB at a time, a whole TLS record"},
	{"ssl_kernel_tls", .excuse = "OpenSSL encrypts every record, and not the kernel"},
	{"ext_*", .refusal = "memlane keeps no values on disk; size --memory-limit to hold them"},
	{"proxy_*", .refusal = "memlane is no proxy; keep memcached for that job"},
	{"sock_cookie_id",
	 .refusal = "firewall rules that look for the mark would not match; match the port"},
	{.pattern = "?(no_)@(maxconns_fast|modern|hashexpand|inline_ascii_resp|chunked_items)"},
	{.pattern = "?(no_)@(lru|slab|hash)*"},
	{.pattern = "?(no_)@(drop|relaxed)_privileges"},
	{.pattern = "@(hot|warm)_@(lru_pct|max_factor)"},
	{.pattern = "@(watcher|worker)_logbuf_size"},
	{.pattern = "@(tail_repair_time|temporary_ttl|track_sizes|resp_obj_mem_limit)"},
};

static int apply_extended_option(const struct option_table *table, void *settings, char *word,
				 bool warn, struct error *error) {
	const char *name = strsep(&word, "=");
	const struct extended_row *row = extended_rows;
	const struct extended_row *end = row + ARRAY_LENGTH(extended_rows);
	while (row < end && fnmatch(row->pattern, name, FNM_EXTMATCH) != 0)
		row++;
	if (row == end)
		return error_set(error, -EINVAL, "-o %s is not an option of memcached's; remove it",
				 name);
	if (row->refusal != NULL)
		return error_set(error, -ENOTSUP, "-o %s is refused: %s", name, row->refusal);
	if (row->option != NULL && (!row->zero_is_off || word == NULL || strcmp(word, "0") != 0))
		return option_assign(option_find(table, row->option), settings, word ? word : "",
				     error);
	if (warn)
		log_warning("-o %s has no effect: %s", name,
			    row->excuse != NULL
				    ? row->excuse
				    : "it tunes a part of memcached that memlane lacks");
	return 0;
}

int serving_apply_extended(struct serving_settings *serving, const struct option_table *table,
			   void *settings, bool warn, struct error *error) {
	struct buffer words = buffer_fixed(serving->extended_words, EXTENDED_LIMIT_BYTES - 1);
	for (size_t i = 0; i < serving->extended.count; i++) {
		buffer_append(&words, span_of(serving->extended.values[i]));
		buffer_append(&words, SPAN(","));
	}
	if (words.overflowed)
		return error_set(error, -E2BIG, "the options of -o are over 8 KiB long");
	words.data[words.length] = '\0';
	int status = 0;
	char *rest = words.data;
	for (char *word; status == 0 && (word = strtok_r(NULL, ", ", &rest)) != NULL;)
		status = apply_extended_option(table, settings, word, warn, error);
	return status;
}

int serving_fit_buffer_limit(struct serving_settings *serving, uint64_t value_limit_bytes,
			     uint64_t ample_bytes, struct error *error) {
	ample_bytes = MAX(ample_bytes, 4 * value_limit_bytes);
	if (serving->buffer_limit_bytes == 0)
		serving->buffer_limit_bytes = MAX(ample_bytes, DEFAULT_BUFFER_LIMIT_BYTES);
	if (serving->buffer_limit_bytes >= 2 * value_limit_bytes)
		return 0;
	return error_set(error, -EINVAL,
			 "--buffer-limit must hold twice --max-item-size; give %llum or more",
			 howmany(2 * value_limit_bytes, MEBIBYTE));
}

int serving_check_security(const struct serving_settings *serving, struct error *error) {
	return security_settings_check(&serving->security, &serving->listen,
				       (enum session_protocol)serving->protocol, error);
}

int serving_check_metrics(const struct serving_settings *serving, struct error *error) {
	union socket_address address;
	if (serving->metrics == NULL || socket_address_parse(&address, serving->metrics))
		return 0;
	return error_set(error, -EINVAL, "--metrics takes PORT, IPV4:PORT or [IPV6]:PORT, not '%s'",
			 serving->metrics);
}

bool serving_listens_by_default(const struct serving_settings *serving) {
	return serving->listen.count == 0 && serving->unix_path == NULL;
}
