// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Parses the messages of pgoutput, in version 1 of its protocol, and collects the changes in them.
// The server sends only transactions that are committed, each in one piece. This does no I/O and
// knows nothing of delivery: replication.c acts on each message's outcome.

#pragma once

#include "sync/core/settings.h"

struct pgoutput {
	const struct sync_settings *settings;
	bool is_standby; // the caller sets it
	struct relation *relations[RULE_LIMIT]; // the latest description of each rule's table
	struct collector collector;

	// Of the present transaction, or else of the last.
	bool is_open;
	bool was_replicated;
	uint32_t xid; // 0 for a message outside any transaction
	uint64_t commit_lsn;
	uint64_t end_lsn; // from its commit on
};

void pgoutput_init(struct pgoutput *parser, const struct sync_settings *settings,
		   struct sync_counters *counters);
void pgoutput_free(struct pgoutput *parser);

enum pgoutput_outcome {
	PGOUTPUT_TAKEN,
	PGOUTPUT_COMMITS,
};

// Returns an outcome, or -ESTALE if the message is damaged or unknown, or -ENOMEM.
int pgoutput_parse(struct pgoutput *parser, struct span bytes, struct error *error);
