// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gathers the changes of the commit that is being read, and hands them on once it has ended.

#pragma once

#include "sync/mariadb/statement.h"
#include "sync/mariadb/tables.h"
#include "sync/source.h"

#include <sys/queue.h>

#define XID_LIMIT_BYTES (6 + 128)

struct commit {
	struct source *source;
	uint32_t own_server_id; // of the server that is read
	bool backslash_escapes; // under its global sql_mode

	bool is_open;
	uint8_t flags; // of the GTID event
	struct mark mark;
	char xid[XID_LIMIT_BYTES];
	struct harvest harvest;
	bool is_doubtful; // part may have been rolled back, so its values cannot be stored
	bool is_rolled_back; // by XA ROLLBACK
	bool is_lost;
	struct error loss;

	struct position read; // passes a prepared XA transaction, which the source's does not
	TAILQ_HEAD(, prepared) prepared;
};

void commit_init(struct commit *commit, struct source *source);
void commit_free(struct commit *commit);

void commit_begin(struct commit *commit, struct mark mark, uint8_t flags, struct span xid);

// Notes that the commit's changes cannot all be known.
void commit_lose(struct commit *commit, const struct error *cause);

// Takes the keys in a statement's comments. `ran` says that no row events will tell what it did.
void commit_read_statement(struct commit *commit, struct statement statement, bool ran);

// The calls below queue changes, so the commit must be visible to the server's readers.

// Whether the commit has grown too large to hold, and queuing its keys as deletes so far.
bool commit_is_oversize(const struct commit *commit);
int commit_spill(struct commit *commit, struct error *error);

int commit_end(struct commit *commit, struct error *error);
