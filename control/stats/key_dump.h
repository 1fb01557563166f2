// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats cachedump`, `lru_crawler metadump` and `lru_crawler mgdump`: a line for each key, in
// memcached's formats.

#pragma once

#include "cache/inspect.h"
#include "common/base/buffer.h"

// Tools ask for every slab id that some memcached might have. Those that we lack are empty.
#define DUMP_SLAB_IDS 256

enum dump_format {
	DUMP_CACHEDUMP,
	DUMP_METADUMP,
	DUMP_MGDUMP,
};

struct key_dump {
	enum dump_format format;
	bool wanted[DUMP_SLAB_IDS]; // by slab id
	uint64_t lines_left;
	// Of the step in progress.
	struct cache_worker *worker;
	struct buffer *lines;
	uint64_t wall_ms;
};

// Reads the words after the command's name. False if they are not valid.
bool key_dump_init(struct key_dump *dump, enum dump_format format, struct span arguments);
// Call it before each step of the walk. False if the dump is empty, and needs no walk.
bool key_dump_begin_step(struct key_dump *dump, struct cache_worker *worker, struct buffer *lines);
void key_dump_visit(void *context, const struct cache_walk_item *visited);

// A key as memcached writes it in a line of fields: %NN for all but letters, digits and "-._~".
void append_percent_encoded(struct buffer *line, struct span key);
