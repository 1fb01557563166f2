// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The backlog of each cache server, and how far in the log each has come.
//
// The source and the scanner add changes, the couriers on the main thread take them, and the keeper
// saves the positions. `lock` guards all that changes here. The calls below take it themselves.

#pragma once

#include "sync/halt.h"
#include "sync/settings.h"

#include <jansson.h>
#include <memlane.h>
#include <pthread.h>

#define OWNER_LIMIT 1024
#define VERIFY_SAMPLE_LIMIT 2048

// A position, and how many changes a server must have had to be there.
struct checkpoint {
	uint64_t queued;
	uint64_t ordinal; // orders checkpoints as the log does
	struct position position;
};

struct destination {
	const struct memlane_server *server;
	struct buffer backlog; // packed changes, from `head` on
	size_t head;
	uint64_t queued; // changes ever added
	uint64_t settled; // of those, the delivered and the superseded
	uint64_t generation; // rises when a flush supersedes the backlog
	uint64_t flushes;
	uint64_t refusals;
	bool owes_flush;
	bool is_down;
	bool lacks_rows; // it may have missed part of a scan
	uint64_t disturbed_ms; // when it may last have lost tombstones
	json_t *overtaken; // the set of keys changed since a scan read the rows that it holds

	struct checkpoint reached;
	struct checkpoint next;
	// While the log is read again for another server's sake: the lanes that this one has had.
	struct position ahead;
};

// A change that the verifier will look for in one cache.
struct sample {
	char key[MEMLANE_KEY_LIMIT_BYTES];
	size_t key_bytes;
	enum change_kind kind;
	uint64_t version;
	uint64_t read_ms;
	const struct destination *destination;
	uint64_t ticket; // it is delivered once `settled` has come this far
};

struct dispatcher {
	const struct sync_settings *settings;
	const struct memlane_config *cluster;
	struct halt *halt;
	struct sync_counters counters;
	int wake_descriptor; // an eventfd, readable when a backlog has stopped being empty
	size_t count;
	struct destination *destinations;
	struct destination **by_index; // of memlane_server; NULL outside this region

	pthread_mutex_t lock;
	pthread_cond_t room;
	struct position read; // everything up to here is in the backlogs
	uint64_t ordinal; // rises with `read`
	struct position saved; // everything up to here is delivered, and the file says so
	_Atomic bool is_in_log; // the source has found its position in the log; it needs no lock
	bool scan_has_rows;
	uint64_t scan_epoch; // rises when a server that lacks rows can take them again
	uint64_t sample_count;
	uint64_t next_sample_ms;
	uint64_t random;
	struct sample samples[VERIFY_SAMPLE_LIMIT]; // a ring
};

int dispatcher_open(struct dispatcher *dispatcher, const struct sync_settings *settings,
		    const struct memlane_config *cluster, struct halt *halt, struct error *error);
void dispatcher_close(struct dispatcher *dispatcher);

// The request that carries a change to every cluster of the region, passing by routers.
struct memlane_request change_request(const struct change *change);

// Queues the changes of the commit that ends at `mark`, or of a scan if that is NULL. It waits
// while a server that is up has a full backlog. -ECANCELED if the daemon stops meanwhile, and
// -ENODATA if changes are lost.
int dispatcher_submit(struct dispatcher *dispatcher, struct span changes, const struct mark *mark,
		      struct error *error);

// A scan calls these before it reads some rows, and after it has submitted them. A row whose key
// the log changes in between is left out, since that change may carry no version to refuse it by.
void dispatcher_begin_rows(struct dispatcher *dispatcher);
void dispatcher_end_rows(struct dispatcher *dispatcher);

// Records that everything up to the position is queued.
void dispatcher_advance(struct dispatcher *dispatcher, const struct position *position);

// For a commit whose changes are unknown, as `error` says. Flushes, or returns -ENODATA.
int dispatcher_lose_commit(struct dispatcher *dispatcher, const struct mark *mark,
			   struct error *error);

// For a log that no longer holds what follows `position`, as `error` says. Returns -ENODATA, or
// moves `position` to the next server's, or to `fallback`, and flushes those that are short of it.
int dispatcher_lose_log(struct dispatcher *dispatcher, struct position *position,
			const struct position *fallback, struct error *error);

// The calls below need the lock held.

static inline struct span destination_backlog(const struct destination *destination) {
	return destination->head < destination->backlog.length
		       ? span_skip(buffer_span(&destination->backlog), destination->head)
		       : SPAN("");
}

// Drops the first `count` changes, which take `bytes`, from the backlog.
void destination_settle(struct destination *destination, size_t count, size_t bytes);

// Brings the destination's `reached` up to date.
void destination_checkpoint(struct destination *destination, const struct dispatcher *dispatcher);
