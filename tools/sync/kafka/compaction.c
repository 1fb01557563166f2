// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/compaction.h"

#include "common/base/clock.h"

#include <errno.h>

// A reader that is less far behind than this need not ask the brokers.
#define LEAST_TOMBSTONE_LIFE_S 60

void compaction_init(struct compaction *compaction, const struct consumer *consumer,
		     const struct position *ends) {
	compaction->consumer = consumer;
	compaction->tombstone_life_ms = DEFAULT_TOMBSTONE_LIFE_MS;
	position_copy(&compaction->ends, ends);
	compaction->ends_s = clock_wall_ms() / 1000;
}

// A refusal settles the matter. After any other failure the next call asks again.
static void learn_tombstone_life(struct compaction *compaction) {
	struct error error;
	int status =
		compaction->knows_life
			? 0
			: consumer_query_tombstone_life(compaction->consumer,
							&compaction->tombstone_life_ms, &error);
	if (status < 0)
		log_warning("%s; taking it to be compacted, and to keep tombstones for a day",
			    error.text);
	compaction->knows_life = status != -EAGAIN;
}

void compaction_check_age(struct compaction *compaction, const struct position *read,
			  uint64_t period_s, uint64_t *caught_up_s, struct loss *loss) {
	uint64_t now_s = clock_wall_ms() / 1000;
	if (*caught_up_s == 0)
		*caught_up_s = now_s;
	if (now_s > *caught_up_s + 2 * period_s + LEAST_TOMBSTONE_LIFE_S) {
		learn_tombstone_life(compaction);
		if ((now_s - *caught_up_s) * 1000 >= compaction->tombstone_life_ms) {
			loss_note(loss, ALL_KEYS,
				  "the daemon is further behind than delete.retention.ms, so "
				  "compaction may have removed deletes");
			*caught_up_s = now_s;
		} else if (!compaction->knows_life) {
			return;
		}
	}
	if (!position_covers(read, &compaction->ends))
		return;
	*caught_up_s = MAX(*caught_up_s, compaction->ends_s);
	consumer_get_fetched_ends(compaction->consumer, (uint32_t)read->count, &compaction->ends);
	compaction->ends_s = now_s;
}

// One flush covers every gap, since all lie in what was written before this connection.
void compaction_check_gap(struct compaction *compaction, uint32_t partition, struct loss *loss) {
	if (compaction->has_reported_gap)
		return;
	learn_tombstone_life(compaction);
	compaction->has_reported_gap = compaction->tombstone_life_ms != RETAINED_FOR_EVER;
	if (compaction->has_reported_gap)
		loss_note(loss, ALL_KEYS, "compaction has removed records of partition %u",
			  partition);
}
