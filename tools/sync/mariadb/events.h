// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Takes the events of the binary log apart.

#pragma once

#include "sync/mariadb/commit.h"

// A place in one server's own files, which a failover does not keep.
struct file_place {
	uint64_t file_number;
	uint64_t offset;
};

// The number after the last dot of a log file's name.
uint64_t file_number_of(struct span name);

struct event_reader {
	struct commit commit;
	struct tables tables;
	struct buffer inflated;
	bool has_checksums;
	struct file_place place; // the end of the last event
};

enum event_outcome {
	EVENT_TAKEN,
	EVENT_ENDS_COMMIT,
	EVENT_IDLE, // a heartbeat: the server has nothing to send
	EVENT_INCIDENT, // the server failed to log something here
};

// Returns an outcome or a negative errno.
int event_read(struct event_reader *reader, struct span bytes, struct error *error);
