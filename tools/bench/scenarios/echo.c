// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"
#include "common/net/datagram.h"

#include <errno.h>

static const struct option_row rows[] = {
	PREFIX_ROW,        JSON_ROW,
	LENGTH_ROWS("32"), SECONDS_ROW("0", "how long to answer; 0 for until a signal"),
	LINK_ROWS,
};

// A load of one key can then check every reply, and does the work that it does for a real server.
static void append_first_hit(struct buffer *reply, const struct dataset *dataset) {
	reply_append_header(reply, dataset, 0);
	value_append(reply, (struct span){reply->data + strlen("VALUE "), dataset->key_bytes},
		     dataset->value_bytes);
	buffer_append(reply, SPAN("\r\nEND\r\n"));
}

static int run(struct bench *bench, struct error *error) {
	char storage[DATAGRAM_BODY_BYTES];
	struct buffer reply = buffer_fixed(storage, sizeof(storage));
	append_first_hit(&reply, &bench->dataset);
	if (reply.overflowed)
		return error_set(error, -EMSGSIZE,
				 "the reply is one datagram; lower --value-bytes");
	int status = bench_require_dpdk(bench, error);
	return status < 0 ? status : bench->dpdk->echo(bench, buffer_span(&reply), error);
}

const struct scenario scenario_echo = {
	{"memlane bench echo", NULL,
	 "Answer every datagram on a DPDK port with the first key's value, with no lookup.\n"
	 "Load it with --keys 1 --no-preload, and with --unchecked to find the link's limit.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
