// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The commands of the text and meta protocols. Each appends its reply, which text_step() takes
// back under noreply, and leaves the request in the input.

#pragma once

#include "protocol/counted.h"

void text_store(struct session *session, const struct request *request);
void text_delete(struct session *session, const struct request *request);
void text_count(struct session *session, const struct request *request);
void text_touch(struct session *session, const struct request *request);
void text_lease_get(struct session *session, const struct request *request);

void text_flush_all(struct session *session, const struct request *request);
void text_stats(struct session *session, const struct request *request);
void text_lru_crawler(struct session *session, const struct request *request);
void text_verbosity(struct session *session, const struct request *request);
void text_decline(struct session *session, const struct request *request);
void text_quit(struct session *session, const struct request *request);

// mg, ms, md, ma and me.
void text_meta(struct session *session, const struct request *request);

// Takes the command's name from the input, and leaves the keys for multiget_step().
void multiget_start(struct session *session, const struct request *request);

// Answers a request that makes no sense, and counts it.
void text_reject(struct session *session, const char *error);

// Sets write->value. False if it has not come yet, or has been answered with an error.
bool text_receive(struct session *session, const struct request *request,
		  struct write_request *write, bool replaces);

// Answers with an error if the result is one, in the words that text and meta share.
bool text_reply_failure(struct session *session, const struct cache_result *result);
