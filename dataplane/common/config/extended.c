// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/extended.h"

#include "common/base/log.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

// The first pattern that matches decides. With neither an option nor a refusal, it is ignored.
static const struct extended_row {
	const char *pattern; // for fnmatch()
	const char *option; // our name for it
	const char *refusal;
} rows[] = {
	{"idle_timeout", .option = "idle-timeout"},
	{"read_buf_mem_limit", .option = "buffer-limit"},
	{"ssl_*", .refusal = "memlane has no TLS; put a TLS proxy in front"},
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

static int apply_word(struct control_settings *settings, char *word, bool warn,
		      struct error *error) {
	const char *name = strsep(&word, "=");
	const struct extended_row *row = rows;
	while (row < rows + ARRAY_LENGTH(rows) && fnmatch(row->pattern, name, FNM_EXTMATCH) != 0)
		row++;
	if (row == rows + ARRAY_LENGTH(rows))
		return error_set(error, -EINVAL, "-o %s is not an option of memcached's; remove it",
				 name);
	if (row->refusal != NULL)
		return error_set(error, -ENOTSUP, "-o %s is refused: %s", name, row->refusal);
	// To memcached, 0 turns these off. The timeout is off by default, and the limit never is.
	if (row->option != NULL && (word == NULL || strcmp(word, "0") != 0))
		return option_assign(option_find(&control_options, row->option), settings,
				     word ? word : "", error);
	if (warn)
		log_warning("-o %s has no effect: it tunes a part of memcached that memlane lacks",
			    name);
	return 0;
}

int extended_options_apply(struct control_settings *settings, bool warn, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < settings->extended.count && status == 0; i++) {
		char *list = strdup(settings->extended.values[i]);
		if (list == NULL)
			return error_set(error, -ENOMEM, "out of memory");
		char *rest = list;
		for (char *word; status == 0 && (word = strtok_r(NULL, ", ", &rest)) != NULL;)
			status = apply_word(settings, word, warn, error);
		free(list);
	}
	return status;
}
