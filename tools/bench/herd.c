// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/herd.h"

#include "bench/scenario.h"
#include "common/base/random.h"

#include <inttypes.h>
#include <stdio.h>

// Between a client's reads, and before it asks again when told to wait.
#define PAUSE_MS 1
#define TEXT_BYTES 1024
#define MCROUTER_WAIT_TOKEN 1

struct answer {
	enum {
		ANSWER_HIT,
		ANSWER_FILL,
		ANSWER_WAIT
	} kind;
	struct span value;
	uint64_t token;
};

static int read_plain(struct herd_client *client, const char *key, struct answer *answer) {
	int status =
		remote_read_value(&client->remote, span_of(key), &answer->value, &client->error);
	answer->kind = status > 0 ? ANSWER_HIT : ANSWER_FILL;
	return MIN(status, 0);
}

static int read_meta(struct herd_client *client, UNUSED const char *key, struct answer *answer) {
	struct span line;
	int status = remote_read_line(&client->remote, &line, &client->error);
	if (status < 0)
		return status;
	struct span rest = line;
	uint64_t length;
	if (!span_equal(span_take_word(&rest), SPAN("VA")) ||
	    !span_to_unsigned(span_take_word(&rest), &length))
		return remote_refuse_line(&client->remote, line, &client->error);
	answer->kind = ANSWER_HIT;
	for (struct span flag; (flag = span_take_word(&rest)).length > 0;) {
		if (flag.data[0] == 'c')
			span_to_unsigned(span_skip(flag, 1), &answer->token);
		if (flag.data[0] == 'W' || flag.data[0] == 'Z')
			answer->kind = flag.data[0] == 'W' ? ANSWER_FILL : ANSWER_WAIT;
	}
	return remote_read_data(&client->remote, length, &answer->value, &client->error);
}

static int read_mcrouter(struct herd_client *client, const char *key, struct answer *answer) {
	struct span line;
	int status = remote_read_line(&client->remote, &line, &client->error);
	if (status < 0)
		return status;
	struct span rest = line, verb = span_take_word(&rest);
	bool hit = span_equal(verb, SPAN("VALUE"));
	uint64_t flags, length;
	if (!(hit || span_equal(verb, SPAN("LVALUE"))) ||
	    !span_equal(span_take_word(&rest), span_of(key)) ||
	    !(hit || span_to_unsigned(span_take_word(&rest), &answer->token)) ||
	    !span_to_unsigned(span_take_word(&rest), &flags) ||
	    !span_to_unsigned(span_take_word(&rest), &length))
		return remote_refuse_line(&client->remote, line, &client->error);
	answer->kind = answer->token == MCROUTER_WAIT_TOKEN ? ANSWER_WAIT : ANSWER_FILL;
	if (hit)
		answer->kind = ANSWER_HIT;
	return remote_read_last_data(&client->remote, length, &answer->value, &client->error);
}

static const struct dialect {
	const char *verb, *flags, *stored;
	int (*read)(struct herd_client *client, const char *key, struct answer *answer);
} dialects[] = {
	[HERD_META] = {"mg", " v c N10", "HD", read_meta},
	[HERD_MCROUTER] = {"lease-get", "", "STORED", read_mcrouter},
	[HERD_NO_LEASES] = {"get", "", "STORED", read_plain},
};

static int ask(struct herd_client *client, const char *key, struct answer *answer) {
	const struct dialect *dialect = &dialects[client->herd->protocol];
	char storage[TEXT_BYTES];
	struct buffer request = buffer_fixed(storage, sizeof(storage));
	buffer_append_format(&request, "%s %s%s\r\n", dialect->verb, key, dialect->flags);
	int status = remote_flush(&client->remote, &request, &client->error);
	return status < 0 ? status : dialect->read(client, key, answer);
}

// A value is its key, a space and its version.
static void append_fill(struct buffer *request, enum herd_protocol protocol, const char *key,
			uint64_t token, uint64_t version) {
	char value[TEXT_BYTES];
	int length = snprintf(value, sizeof(value), "%s %" PRIu64, key, version);
	if (protocol == HERD_META)
		buffer_append_format(request, "ms %s %d C%" PRIu64, key, length, token);
	else if (protocol == HERD_MCROUTER)
		buffer_append_format(request, "lease-set %s %" PRIu64 " 0 0 %d", key, token,
				     length);
	else
		buffer_append_format(request, "set %s 0 0 %d", key, length);
	buffer_append_format(request, "\r\n%s\r\n", value);
}

// A set is stale if the cache takes it after acknowledging the delete of a newer version.
static int fill(struct herd_client *client, const struct herd_row *row, uint64_t token) {
	struct herd *herd = client->herd;
	uint64_t version = row->version;
	herd->tally.backing_reads++;
	bench_sleep_ms(herd->settings->backing_ms);
	char storage[TEXT_BYTES];
	struct buffer request = buffer_fixed(storage, sizeof(storage));
	append_fill(&request, herd->protocol, row->key, token, version);
	bool outdated = version < row->invalidated;
	struct span line;
	int status = remote_flush(&client->remote, &request, &client->error);
	if (status == 0)
		status = remote_read_line(&client->remote, &line, &client->error);
	if (status == 0 && outdated && span_equal(line, span_of(dialects[herd->protocol].stored)))
		herd->tally.stale_sets++;
	return status;
}

static void check_hit(struct herd_tally *tally, const struct herd_row *row, struct span value,
		      uint64_t invalidated) {
	uint64_t version;
	if (!span_equal(span_take_word(&value), span_of(row->key)) ||
	    !span_to_unsigned(span_take_word(&value), &version) || version > row->version)
		tally->wrong++;
	else if (version < invalidated)
		tally->stale_reads++;
}

static int read_row(struct herd_client *client, const struct herd_row *row) {
	struct herd *herd = client->herd;
	for (; !herd->stopping; bench_sleep_ms(PAUSE_MS)) {
		uint64_t invalidated = row->invalidated;
		struct answer answer = {0};
		int status = ask(client, row->key, &answer);
		if (status < 0)
			return status;
		if (answer.kind == ANSWER_WAIT) {
			herd->tally.waits++;
			continue;
		}
		herd->tally.reads++;
		if (answer.kind == ANSWER_FILL)
			return fill(client, row, answer.token);
		check_hit(&herd->tally, row, answer.value, invalidated);
		break;
	}
	return 0;
}

void *herd_client_run(void *argument) {
	struct herd_client *client = argument;
	struct herd *herd = client->herd;
	for (; !herd->stopping; bench_sleep_ms(PAUSE_MS)) {
		uint64_t row = random_below(&client->random, herd->settings->keys);
		client->status = read_row(client, &herd->rows[row]);
		if (client->status < 0)
			herd->stopping = true;
	}
	return NULL;
}

int herd_invalidate(struct herd_row *row, struct remote *remote, struct error *error) {
	uint64_t version = ++row->version;
	int status = remote_delete(remote, row->key, error);
	row->invalidated = version;
	return MIN(status, 0);
}
