// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/general_path.h"

#include "common/proto/answer.h"
#include "udp/lookup.h"

static void answer_batch(struct reader *reader, const struct span *keys, size_t count,
			 bool with_cas, struct buffer *reply) {
	const struct item *items[LOOKUP_BATCH];
	lookups_get(reader, keys, count, items);
	const struct store *store = reader->store;
	struct buffer text = *reply;
	for (size_t i = 0; i < count; i++)
		if (LIKELY(items[i] != NULL))
			reply_value(&text, store, items[i], with_cas);
	*reply = text;
}

static void answer_multiget(struct reader *reader, const struct request *request,
			    struct buffer *reply) {
	const char *end = request->arguments.data + request->arguments.length;
	struct span rest = {request->key.data, (size_t)(end - request->key.data)};
	while (rest.length > 0 && !reply->overflowed) {
		struct span keys[LOOKUP_BATCH];
		size_t count = span_take_words(&rest, keys, LOOKUP_BATCH);
		answer_batch(reader, keys, count, request->command == COMMAND_GETS, reply);
	}
	reply_end(reply);
}

static void refuse(const struct request *request, const char *error, struct buffer *reply) {
	if (!request->noreply)
		reply_line(reply, error);
}

static bool answer_command(struct reader *reader, const struct udp_acl *acl,
			   const struct request *request, struct buffer *reply) {
	enum access access = command_table[request->command].access;
	if (request->command == COMMAND_GET || request->command == COMMAND_GETS) {
		answer_multiget(reader, request, reply);
	} else if (access == ACCESS_STREAM || (access == ACCESS_WRITE && !acl->writes)) {
		COUNT(reader->counters, udp_commands_refused);
		refuse(request, access == ACCESS_WRITE ? ERROR_UDP_WRITE : ERROR_UDP_STREAM, reply);
	} else {
		return answer_request(reader, request, reply);
	}
	return true;
}

static bool answer_commands(struct reader *reader, const struct udp_acl *acl, struct span rest,
			    struct buffer *reply) {
	while (request_may_start(rest) && !reply->overflowed) {
		struct request request;
		enum parse_status status = request_parse(rest, &request);
		if (status == PARSE_INCOMPLETE)
			break;
		if (status != PARSE_OK)
			refuse(&request, request.error, reply);
		else if (!answer_command(reader, acl, &request, reply))
			return false;
		if (status == PARSE_OVERSIZE)
			break;
		rest = span_skip(rest, MIN(rest.length, request.line_bytes + request.body_bytes));
	}
	return true;
}

bool datagram_answer(struct reader *reader, const struct udp_acl *acl, struct span body,
		     struct buffer *reply) {
	if (udp_body_is_binary(body))
		return false;
	if (udp_acl_refuse_keys(acl, reader, body, reply))
		return true;
	if (!answer_commands(reader, acl, body, reply))
		return false;
	udp_acl_limit_reply(acl, reader, body, reply);
	return true;
}
