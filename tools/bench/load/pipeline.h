// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A blocking TCP client that sends gets, sets and deletes in batches, and checks every value.
// Operations on one key keep their order. Those on different keys may change places within a batch.

#pragma once

#include "bench/load/dataset.h"
#include "bench/load/report.h"
#include "common/net/remote.h"

#define PIPELINE_DEPTH 128

enum action {
	ACTION_READ,
	ACTION_LOOK_ASIDE, // a read, and a write if it misses
	ACTION_WRITE,
	ACTION_DELETE,
};

struct operation {
	enum action action;
	struct entry entry;
	bool repeats; // an earlier operation of the batch reads this key
};

struct pipeline_counts {
	uint64_t reads, hits, hit_bytes, wrong;
	uint64_t writes, refused, deletes;
};

struct pipeline {
	struct remote remote;
	struct span prefix;
	uint64_t ttl_s; // of what it writes
	size_t depth; // operations to a batch, PIPELINE_DEPTH at most
	struct pipeline_counts counts; // of the batches that have been flushed
	struct error refusal; // the last write that the server refused
	struct progress *progress; // NULL for none
	struct buffer request;
	struct operation batch[PIPELINE_DEPTH];
	size_t batch_length;
};

// `credentials` may be NULL.
int pipeline_open(struct pipeline *pipeline, const char *server,
		  const struct credential_settings *credentials, struct span prefix,
		  struct progress *progress, struct error *error);
void pipeline_close(struct pipeline *pipeline);

// Adds to the batch, which it flushes first if that is full.
int pipeline_add(struct pipeline *pipeline, enum action action, struct entry entry,
		 struct error *error);

// Sends the batch and reads its replies.
int pipeline_flush(struct pipeline *pipeline, struct error *error);

// Acts on each entry from `first` to before `end`, and flushes.
int pipeline_run_range(struct pipeline *pipeline, enum action action, const struct dataset *dataset,
		       uint64_t first, uint64_t end, struct error *error);

// Asks the server for one of its statistics. The pipeline must have been flushed.
int pipeline_read_stat(struct pipeline *pipeline, const char *name, uint64_t *number,
		       struct error *error);
