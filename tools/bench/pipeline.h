// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads and writes over TCP, sent in batches, with every value checked. Steps on one key keep
// their order; steps on different keys may change places within a batch.

#pragma once

#include "bench/dataset.h"
#include "bench/progress.h"
#include "common/net/remote.h"

#define PIPELINE_DEPTH 128

enum action {
	ACTION_READ,
	ACTION_LOOK_ASIDE, // a read, and a write if it misses
	ACTION_WRITE,
	ACTION_DELETE,
};

struct step {
	enum action action;
	struct entry entry;
	bool repeats; // an earlier step of the batch reads this key
};

struct pipeline_tally {
	uint64_t reads, hits, hit_bytes, wrong;
	uint64_t writes, refused, deletes;
};

struct pipeline {
	struct remote remote;
	struct span prefix;
	uint64_t ttl_s; // of what it writes
	size_t depth; // steps to a batch, PIPELINE_DEPTH at most
	struct pipeline_tally tally; // of the batches that have been flushed
	struct error refusal; // the last write that the server refused
	struct progress *progress; // NULL for none
	struct buffer request;
	struct step steps[PIPELINE_DEPTH];
	size_t step_count;
};

int pipeline_open(struct pipeline *pipeline, const char *server, struct span prefix,
		  struct progress *progress, struct error *error);
void pipeline_close(struct pipeline *pipeline);

int pipeline_add(struct pipeline *pipeline, enum action action, struct entry entry,
		 struct error *error);
int pipeline_flush(struct pipeline *pipeline, struct error *error);

// Acts on each entry from `first` to before `end`, and flushes.
int pipeline_sweep(struct pipeline *pipeline, enum action action, const struct dataset *dataset,
		   uint64_t first, uint64_t end, struct error *error);

// Asks the server for one of its statistics. The pipeline must have been flushed.
int pipeline_read_stat(struct pipeline *pipeline, const char *name, uint64_t *number,
		       struct error *error);
