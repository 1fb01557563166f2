// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A consumer of the topic, and the questions that the daemon asks of the brokers. A failure is
// -EAGAIN if another try may work, and -EINVAL if somebody must change a setting.

#pragma once

#include "sync/core/findings.h"
#include "sync/core/settings.h"

#include <librdkafka/rdkafka.h>

struct consumer {
	const struct kafka_settings *settings;
	rd_kafka_t *handle;
};

// It commits nothing by itself, and reports an offset that is gone as an error. Close it also after
// a failure.
int consumer_open(struct consumer *consumer, const struct kafka_settings *settings,
		  struct error *error);
void consumer_close(struct consumer *consumer);

int consumer_failed(const struct consumer *consumer, rd_kafka_resp_err_t code, struct error *error);

// Returns how many partitions the topic has.
int consumer_count_partitions(const struct consumer *consumer, struct error *error);

// The same, and gives the first and the next offset of each partition whose leader answers.
int consumer_query_bounds(const struct consumer *consumer, struct position *oldest,
			  struct position *end, struct error *error);

// The next offset of each partition, as of the last fetch from it. This asks no broker.
void consumer_get_fetched_ends(const struct consumer *consumer, uint32_t partitions,
			       struct position *ends);

// Gives how long the topic keeps a tombstone: for ever if it is not compacted.
#define RETAINED_FOR_EVER UINT64_MAX
#define DEFAULT_TOMBSTONE_LIFE_MS (24 * 3600 * 1000ULL)
int consumer_query_tombstone_life(const struct consumer *consumer, uint64_t *life_ms,
				  struct error *error);

// Finds the partitions that cannot be read.
int kafka_check(const struct sync_settings *settings, struct findings *findings,
		struct error *error);
