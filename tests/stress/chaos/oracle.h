// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The test oracle: which replies are correct for each key. A key has one writer, which numbers its
// writes. A read must show a version from the floor as the read began to the last one sent as it
// ended (invariant 2). A write that a kill leaves unanswered stays possible until a later one is
// known to have landed.

#pragma once

#include "stress/chaos/value.h"

#include <pthread.h>
#include <stdatomic.h>

#define VERDICTS(X)                                                                    \
	X(SOUND, "sound")                                                              \
	X(TORN, "torn: the value or its flags are not what any write of the key sent") \
	X(STALE, "stale: the value had been replaced or deleted before the read")      \
	X(UNWRITTEN, "unwritten: the value was never sent, or its write was refused")  \
	X(LOST, "lost: a key that cannot be evicted is missing")                       \
	X(TOKEN_REUSED, "a CAS or lease token was given out twice")                    \
	X(TOKEN_CHANGED, "one value has shown two CAS tokens")

#define VERDICT_ENUMERATOR(name, text) VERDICT_##name,
enum verdict {
	VERDICTS(VERDICT_ENUMERATOR)
};

const char *verdict_text(enum verdict verdict);

struct key_history {
	_Atomic uint32_t sent; // writer: the key's writer
	_Atomic uint32_t refused; // the last set that was refused; writer: the same
	_Atomic uint32_t maybe_refused; // the same, counting unanswered writes too
	_Atomic uint32_t floor; // the highest version acknowledged or read; raised by anyone
	pthread_mutex_t lock; // over what follows
	uint32_t token_version;
	uint64_t token;
	uint32_t miss_floor, miss_sent; // of a miss that a set under way may explain; 0 for none
};

struct oracle {
	struct key_history *histories;
	_Atomic uint64_t *tokens; // a bit for each one that has been seen
};

// False if memory is short.
bool oracle_init(struct oracle *oracle);
void oracle_free(struct oracle *oracle);

// Returns the version of the write that is about to be sent.
uint32_t oracle_begin_write(struct oracle *oracle, uint32_t key);
void oracle_acknowledge(struct oracle *oracle, uint32_t key, uint32_t version);
void oracle_refuse(struct oracle *oracle, uint32_t key, uint32_t version);
void oracle_note_unanswered(struct oracle *oracle, uint32_t key, uint32_t version);

struct reading {
	uint32_t key;
	uint32_t floor;
};

// Call it before the request is sent.
struct reading oracle_begin_read(const struct oracle *oracle, uint32_t key);

// A `cas` of 0 means that the reply had none.
enum verdict oracle_check_hit(struct oracle *oracle, struct reading reading, struct span value,
			      uint64_t flags, uint64_t cas);
enum verdict oracle_check_miss(struct oracle *oracle, struct reading reading);
// Call it once a set is stored. It checks a miss that was read while sets were under way.
enum verdict oracle_check_earlier_miss(struct oracle *oracle, uint32_t key, uint32_t version);
enum verdict oracle_check_cas(struct oracle *oracle, uint32_t key, uint32_t version, uint64_t cas);

// For a token that has just been made. CAS values and leases come from one sequence.
enum verdict oracle_check_token(struct oracle *oracle, uint64_t token);
