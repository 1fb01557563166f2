// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define FIELD(name) offsetof(struct client_settings, name)
#define HOUR_MS 3600000

// clang-format off
static const struct option_row rows[] = {
	{"cluster", 0, OPTION_TEXT, FIELD(cluster), "NAME", NULL, 0, 0,
	 "the cluster that clients are in"},
	{"timeout-ms", 0, OPTION_NUMBER, FIELD(timeout_ms), "MILLISECONDS", "2000", 1, HOUR_MS,
	 "a call's deadline"},
	{"udp-timeout-ms", 0, OPTION_NUMBER, FIELD(udp_timeout_ms), "MILLISECONDS", "100", 1, HOUR_MS,
	 "when a datagram counts as lost"},
	{"tcp-timeout-ms", 0, OPTION_NUMBER, FIELD(tcp_timeout_ms), "MILLISECONDS", "500", 1, HOUR_MS,
	 "how long a connection may owe an answer and stay silent"},
	{"udp-keys", 0, OPTION_NUMBER, FIELD(udp_keys), "KEYS", "64", 1, 512,
	 "the most keys in one datagram"},
	{"udp-reply-limit", 0, OPTION_BYTES, FIELD(udp_reply_bytes), "BYTES", "128k", 2 * KIBIBYTE,
	 2 * MEBIBYTE, "a longer reply is fetched over TCP"},
	{"when-lost", 0, OPTION_CHOICE, FIELD(when_lost), "report|tcp", "report", 0, 0,
	 "report a get whose datagram was lost, or ask again over TCP"},
	{"window", 0, OPTION_FLAG, FIELD(window), NULL, "yes", 0, 0,
	 "adapt the number of outstanding keys to loss"},
	{"window-limit", 0, OPTION_NUMBER, FIELD(window_keys), "KEYS", "4096", 1, WINDOW_LIMIT_KEYS,
	 "the most keys outstanding over UDP"},
	{"error-percent", 0, OPTION_NUMBER, FIELD(error_percent), "PERCENT", "50", 0, 100,
	 "the share of unanswered requests at which a server is down; 0 for never"},
	{"probe-interval-ms", 0, OPTION_NUMBER, FIELD(probe_interval_ms), "MILLISECONDS", "1000", 1,
	 HOUR_MS, "how often a server that is down is tried"},
	{"queue-limit", 0, OPTION_NUMBER, FIELD(queue_keys), "KEYS", "10000", 0, 100000000,
	 "the most undelivered deletes kept for one server"},
	{"when-queue-full", 0, OPTION_CHOICE, FIELD(when_queue_full), "report|flush", "flush", 0, 0,
	 "fail further deletes, or empty the server when it returns"},
	{"replays-deletes", 0, OPTION_CHOICE, FIELD(replays_deletes), "auto|yes|no", "auto", 0, 0,
	 "whether to tell servers that every delete that they miss is sent again"},
	{"spool-limit", 0, OPTION_BYTES, FIELD(spool_bytes), "BYTES", "64m", 0, 64 * GIBIBYTE,
	 "the size of one server's spool; past it, the server is emptied when it returns"},
	{"rejoin-delay-ms", 0, OPTION_NUMBER, FIELD(rejoin_delay_ms), "MILLISECONDS", "250", 0, HOUR_MS,
	 "with a spool: how long other clients get to replay their deletes before a server is read"},
	{"gutter-deletes", 0, OPTION_CHOICE, FIELD(gutter_deletes), "always|after-use", "always", 0, 0,
	 "whether every write deletes its key in the gutter, or only after this client has used that"},
	{"late-limit", 0, OPTION_BYTES, FIELD(late_bytes), "BYTES", "32m", 0, 64 * GIBIBYTE,
	 "the memory for one server's writes that nobody waits for; past it, new ones become deletes"},
	{"load-when-down", 0, OPTION_FLAG, FIELD(load_when_down), NULL, "yes", 0, 0,
	 "call the loader when no cache answers"},
	{"fill-ttl", 0, OPTION_SECONDS, FIELD(fill_ttl_s), "SECONDS", "1h", 0, UINT32_MAX,
	 "the TTL of a loaded value, if neither request nor loader gives one"},
	{"lease-wait-ms", 0, OPTION_NUMBER, FIELD(lease_wait_ms), "MILLISECONDS", "500", 0, HOUR_MS,
	 "how long to wait for another client's fill"},
	{"lease-retry-ms", 0, OPTION_NUMBER, FIELD(lease_retry_ms), "MILLISECONDS", "5", 1, HOUR_MS,
	 "how often to ask meanwhile"},
	{"local-cache", 0, OPTION_BYTES, FIELD(local_bytes), "BYTES", "0", 0, 4 * GIBIBYTE,
	 "the size of the in-process cache; 0 for none"},
	{"local-ttl-ms", 0, OPTION_NUMBER, FIELD(local_ttl_ms), "MILLISECONDS", "100", 1, HOUR_MS,
	 "how far behind the servers it may be"},
	CREDENTIAL_OPTION_ROWS("", FIELD(credentials)),
	{"udp-in-clear", 0, OPTION_FLAG, FIELD(udp_in_clear), NULL, "no", 0, 0,
	 "with TLS or a password: send gets by UDP all the same, which has neither"},
};
// clang-format on

const struct option_table client_option_table = {.rows = rows, .row_count = ARRAY_LENGTH(rows)};

int client_settings_override(struct client_settings *settings, const char *text,
			     struct error *error) {
	char name[32];
	size_t length = strcspn(text, "=");
	snprintf(name, sizeof(name), "%.*s", (int)length, text);
	const struct option_row *row = option_find(&client_option_table, name);
	if (row == NULL)
		return error_set(error, -EINVAL, "'%s' is not a setting; the nearest is '%s'", name,
				 option_nearest_name(&client_option_table, name));
	if (row->offset == FIELD(cluster))
		return error_set(error, -EINVAL, "give the cluster in the options' own field");
	if (text[length] == '\0' || text[length + 1] == '\0')
		return error_set(error, -EINVAL, "%s has no value; write %s=VALUE", name, name);
	int status = option_assign(row, settings, text + length + 1, error);
	// The message names the option as a flag, so remove the two dashes that it starts with.
	if (status < 0)
		memmove(error->text, error->text + 2, sizeof(error->text) - 2);
	return status;
}
