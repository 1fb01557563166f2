// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A Kafka topic as a source. The daemon assigns itself every partition, and the position file says
// where to read. It commits offsets to its consumer group only so that others can see its
// progress, and as the start of a run that has no position file.

#include "sync/delivery/source.h"
#include "sync/kafka/compaction.h"
#include "sync/kafka/moved_keys.h"
#include "sync/kafka/record.h"

#include <stdlib.h>

#define REQUEST_TIMEOUT_MS 10000
#define POLL_MS 50
// A position has an entry for each partition, so it is passed on this often and not for each
// record.
#define ADVANCE_INTERVAL_MS 50
#define COMMIT_INTERVAL_MS 500

enum mark_number {
	MARK_CAUGHT_UP_S, // every record from before this Unix time has been read
	MARK_PARTITIONS, // how many there were when the reader last reached the end of each
	// The last record that was read. A topic that is made anew has another at that offset.
	MARK_PARTITION,
	MARK_SEQUENCE, // 0 if there is none
	MARK_TIME_MS,
};

struct kafka {
	struct source *source;
	const struct sync_settings *settings;
	struct consumer consumer;
	struct collector collector;
	uint32_t partitions;
	struct position oldest; // the first offset that each partition still holds
	struct position read;
	struct log_mark mark; // of `read`
	bool verifies_mark; // its partition is being read from the marked record on
	struct position committed;
	rd_kafka_queue_t *commit_reply; // NULL unless a commit is unanswered
	bool has_read; // a record, since the last advance
	unsigned failed_checks; // in a row
	struct compaction compaction;
	// While the reader catches up with a topic that may have gained partitions.
	bool tracks_keys;
	struct moved_keys moved_keys;
	uint64_t advance_ms, commit_ms, check_ms; // when each is next due
};

static struct commit_id offset_id(uint32_t partition, uint64_t offset) {
	return (struct commit_id){.partition = partition, .sequence = offset};
}

static rd_kafka_topic_partition_list_t *offsets_of(const struct kafka *kafka,
						   const struct position *position) {
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
	for (size_t i = 0; i < position->count; i++)
		rd_kafka_topic_partition_list_add(list, kafka->settings->kafka.topic,
						  (int32_t)position->last[i].partition)
			->offset = (int64_t)position->last[i].sequence;
	return list;
}

// After a gap, a partition goes on from its saved offset if the topic still holds that, and
// otherwise from its oldest record. One without a leader must not hold up the others, so it is
// taken to hold its saved offset until the consumer says otherwise.
static void choose_fallback(struct kafka *kafka) {
	struct source *source = kafka->source;
	source->fallback.count = 0;
	for (uint32_t partition = 0; partition < kafka->partitions; partition++) {
		const struct commit_id *found = position_find(&source->place.position, partition);
		struct commit_id saved = found != NULL ? *found : offset_id(partition, 0);
		if (!position_find(&source->end, partition) ||
		    !position_find(&kafka->oldest, partition)) {
			position_set(&kafka->oldest, saved);
			const struct commit_id *furthest =
				position_find(&source_furthest(source)->position, partition);
			position_set(&source->end,
				     furthest != NULL && furthest->sequence > saved.sequence
					     ? *furthest
					     : saved);
		}
		const struct commit_id *oldest = position_find(&kafka->oldest, partition);
		bool is_held =
			saved.sequence >= oldest->sequence && position_has(&source->end, &saved);
		position_set(&source->fallback, is_held ? saved : *oldest);
	}
}

// A first run goes on from the group's offsets, or else reads all that the topic holds.
static int read_group_offsets(struct kafka *kafka, struct error *error) {
	struct position *first = &kafka->source->fallback;
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, first);
	rd_kafka_resp_err_t code =
		rd_kafka_committed(kafka->consumer.handle, list, REQUEST_TIMEOUT_MS);
	for (int i = 0; i < list->cnt && !code; i++)
		if (list->elems[i].offset >= 0)
			position_set(first, offset_id((uint32_t)list->elems[i].partition,
						      (uint64_t)list->elems[i].offset));
	rd_kafka_topic_partition_list_destroy(list);
	return code ? consumer_failed(&kafka->consumer, code, error) : 0;
}

static int kafka_connect(struct source *source, struct error *error) {
	struct kafka *kafka = source->state = calloc(1, sizeof(*kafka));
	if (kafka == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	kafka->source = source;
	kafka->settings = source->queues->settings;
	kafka->collector = collector_make(source->queues->counters);
	int status = consumer_open(&kafka->consumer, &kafka->settings->kafka, error);
	if (status == 0)
		status = consumer_query_bounds(&kafka->consumer, &kafka->oldest, &source->end,
					       error);
	if (status < 0)
		return status;
	kafka->partitions = (uint32_t)status;
	choose_fallback(kafka);
	compaction_init(&kafka->compaction, &kafka->consumer, &source->end);
	return source->is_first_run ? read_group_offsets(kafka, error) : 0;
}

// True once no commit is unanswered.
static bool take_commit_reply(struct kafka *kafka, bool wait) {
	if (kafka->commit_reply == NULL)
		return true;
	rd_kafka_event_t *reply =
		rd_kafka_queue_poll(kafka->commit_reply, wait ? 2 * COMMIT_INTERVAL_MS : 0);
	if (reply == NULL)
		return false;
	rd_kafka_event_destroy(reply);
	rd_kafka_queue_destroy(kafka->commit_reply);
	kafka->commit_reply = NULL;
	return true;
}

// Commits the position file's offsets, which every server has reached. Only one commit is in flight
// at a time: librdkafka holds a commit back until it has found the group's coordinator, and may
// then send it after a newer one, which would move the group backwards.
static void commit_offsets(struct kafka *kafka, bool wait) {
	if (!take_commit_reply(kafka, wait))
		return;
	struct queues *queues = kafka->source->queues;
	queues_lock(queues);
	bool is_new = kafka->committed.count != queues->saved.count ||
		      memcmp(kafka->committed.last, queues->saved.last,
			     queues->saved.count * sizeof(struct commit_id)) != 0;
	position_copy(&kafka->committed, &queues->saved);
	queues_unlock(queues);
	if (kafka->committed.count == 0 || !(is_new || wait))
		return;
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, &kafka->committed);
	kafka->commit_reply = rd_kafka_queue_new(kafka->consumer.handle);
	rd_kafka_commit_queue(kafka->consumer.handle, list, kafka->commit_reply, NULL, NULL);
	rd_kafka_topic_partition_list_destroy(list);
	take_commit_reply(kafka, wait);
}

static int check_age(struct kafka *kafka, struct error *error) {
	struct loss loss = {0};
	uint64_t caught_up_s = kafka->mark.numbers[MARK_CAUGHT_UP_S];
	compaction_check_age(&kafka->compaction, &kafka->read, kafka->settings->check_period_s,
			     &caught_up_s, &loss);
	int status = loss.happened ? losses_flush(kafka->source->queues, &loss, NULL, error) : 0;
	if (status == 0)
		kafka->mark.numbers[MARK_CAUGHT_UP_S] = caught_up_s;
	return status;
}

// A transaction's marker also leaves a gap in the offsets, so this looks only at what was written
// before the daemon connected.
static int check_gap(struct kafka *kafka, const struct commit_id *id, struct error *error) {
	if (kafka->settings->kafka.format != FORMAT_DEBEZIUM ||
	    id->sequence <= position_find(&kafka->read, id->partition)->sequence + 1 ||
	    !position_has(&kafka->source->end, id))
		return 0;
	struct loss loss = {0};
	compaction_check_gap(&kafka->compaction, id->partition, &loss);
	return loss.happened ? losses_flush(kafka->source->queues, &loss, NULL, error) : 0;
}

static int take_record(struct kafka *kafka, const rd_kafka_message_t *record,
		       const struct commit_id *id, struct error *error) {
	struct queues *queues = kafka->source->queues;
	int status = check_gap(kafka, id, error);
	if (status < 0)
		return status;
	queues->counters->commits_total++;
	kafka->has_read = true;
	record_collect(kafka->settings, record, &kafka->collector);
	bool has_moved = kafka->tracks_keys &&
			 moved_keys_add(&kafka->moved_keys,
					(struct span){record->key, record->key_len}, id->partition);
	status = dispatch_changes(queues, &kafka->collector, id, has_moved, error);
	if (status == 0 && !kafka->verifies_mark) {
		kafka->mark.numbers[MARK_PARTITION] = id->partition;
		kafka->mark.numbers[MARK_SEQUENCE] = id->sequence;
		kafka->mark.numbers[MARK_TIME_MS] =
			(uint64_t)rd_kafka_message_timestamp(record, NULL);
	}
	return status;
}

// Takes a message of the marked partition. Returns whether it has been read before.
static int verify_mark(struct kafka *kafka, const rd_kafka_message_t *message,
		       const struct commit_id *id, struct error *error) {
	const uint64_t *mark = kafka->source->place.mark.numbers;
	kafka->verifies_mark = false;
	// If compaction has removed the record, nothing tells.
	if (message->err || id->sequence != mark[MARK_SEQUENCE])
		return false;
	if ((uint64_t)rd_kafka_message_timestamp(message, NULL) == mark[MARK_TIME_MS])
		return true;
	return error_set(error, SOURCE_OTHER_LOG,
			 "topic %s has another record where the last was read: it was made anew",
			 kafka->settings->kafka.topic);
}

static int take_message(struct kafka *kafka, const rd_kafka_message_t *message,
			struct error *error) {
	bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
	// A transaction's commit marker takes an offset but is no record, so the end of a partition
	// moves the position too. Otherwise --drain would never see the position reach the end.
	struct commit_id id =
		offset_id((uint32_t)message->partition, (uint64_t)message->offset + !is_end);
	if ((message->err && !is_end) || id.partition >= kafka->partitions)
		return consumer_failed(&kafka->consumer, message->err, error);
	int is_old = kafka->verifies_mark && id.partition == kafka->mark.numbers[MARK_PARTITION]
			     ? verify_mark(kafka, message, &id, error)
			     : 0;
	if (is_old != 0)
		return MIN(is_old, 0);
	int status = is_end ? 0 : take_record(kafka, message, &id, error);
	if (status < 0)
		return status;
	position_set(&kafka->read, id);
	return 0;
}

// What is known of moved keys is only in memory, so the position waits until it is needed no more.
static void advance(struct kafka *kafka) {
	struct source *source = kafka->source;
	if (position_covers(&kafka->read, &source->end)) {
		kafka->mark.numbers[MARK_PARTITIONS] = kafka->partitions;
		kafka->tracks_keys = false;
		moved_keys_free(&kafka->moved_keys);
	}
	if (!kafka->has_read && position_covers(&kafka->read, &kafka->compaction.ends))
		source->queues->counters->source_lag_seconds = 0;
	kafka->has_read = false;
	if (kafka->tracks_keys)
		return;
	position_copy(&source->place.position, &kafka->read);
	source->place.mark = kafka->mark;
	queues_advance(source->queues, &source->place);
	source->queues->found_position |= !kafka->verifies_mark;
}

// The marked record is read again, if the topic still holds it.
static void choose_start(struct kafka *kafka, struct position *start) {
	kafka->mark = kafka->source->place.mark;
	const uint64_t *mark = kafka->mark.numbers;
	struct commit_id marked = offset_id((uint32_t)mark[MARK_PARTITION], mark[MARK_SEQUENCE]);
	position_copy(start, &kafka->read);
	kafka->verifies_mark = marked.sequence > 0 && position_has(&kafka->read, &marked) &&
			       !position_has(&kafka->oldest, &marked);
	if (kafka->verifies_mark)
		position_set(start, offset_id(marked.partition, marked.sequence - 1));
}

// A partition that is new to the position is read from its very start.
static int assign(struct kafka *kafka, struct error *error) {
	struct source *source = kafka->source;
	position_copy(&kafka->read, &source->place.position);
	for (uint32_t partition = 0; partition < kafka->partitions; partition++)
		if (position_find(&kafka->read, partition) == NULL)
			position_set(&kafka->read, offset_id(partition, 0));
	if (!position_covers(&source->end, &kafka->read) ||
	    !position_covers(&source->end, &source_furthest(source)->position))
		return error_set(
			error, SOURCE_OTHER_LOG,
			"topic %s ends before the saved position: it was made anew or cut short",
			kafka->settings->kafka.topic);
	if (!position_covers(&kafka->read, &kafka->oldest))
		return error_set(error, SOURCE_GAP,
				 "topic %s no longer holds the records after the saved position",
				 kafka->settings->kafka.topic);
	kafka->tracks_keys = kafka->settings->kafka.version_from != VERSION_HEADER &&
			     source->place.mark.numbers[MARK_PARTITIONS] != kafka->partitions;
	struct position start;
	choose_start(kafka, &start);
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, &start);
	rd_kafka_resp_err_t code = rd_kafka_assign(kafka->consumer.handle, list);
	rd_kafka_topic_partition_list_destroy(list);
	return code ? consumer_failed(&kafka->consumer, code, error) : 0;
}

static int check_topic(struct kafka *kafka, struct error *error) {
	int count = consumer_count_partitions(&kafka->consumer, error);
	if (count >= 0 && (uint32_t)count != kafka->partitions)
		return error_set(error, -EAGAIN, "the topic has new partitions");
	// One request can fail only because the broker that it went to has died.
	kafka->failed_checks = count < 0 ? kafka->failed_checks + 1 : 0;
	if (count < 0 && kafka->failed_checks > 1)
		return count;
	return check_age(kafka, error);
}

static int do_what_is_due(struct kafka *kafka, struct error *error) {
	uint64_t now_ms = clock_steady_ms();
	int status = 0;
	if (now_ms >= kafka->check_ms) {
		status = check_topic(kafka, error);
		kafka->check_ms = now_ms + kafka->settings->check_period_s * 1000;
	}
	if (status == 0 && now_ms >= kafka->advance_ms) {
		advance(kafka);
		kafka->advance_ms = now_ms + ADVANCE_INTERVAL_MS;
	}
	if (now_ms >= kafka->commit_ms) {
		commit_offsets(kafka, false);
		kafka->commit_ms = now_ms + COMMIT_INTERVAL_MS;
	}
	return status;
}

static int kafka_follow(struct source *source, struct error *error) {
	struct kafka *kafka = source->state;
	int status = assign(kafka, error);
	if (status < 0)
		return status;
	while (!source->queues->shutdown.requested &&
	       (status = do_what_is_due(kafka, error)) == 0) {
		rd_kafka_message_t *message =
			rd_kafka_consumer_poll(kafka->consumer.handle, POLL_MS);
		if (message == NULL)
			continue;
		status = take_message(kafka, message, error);
		rd_kafka_message_destroy(message);
		if (status < 0)
			break;
	}
	// Or a daemon that runs only briefly each time would never count as caught up.
	if (status == 0)
		status = check_age(kafka, error);
	if (status != SOURCE_OTHER_LOG)
		advance(kafka);
	return status;
}

static void kafka_disconnect(struct source *source) {
	struct kafka *kafka = source->state;
	if (kafka == NULL)
		return;
	if (kafka->consumer.handle != NULL)
		commit_offsets(kafka, true);
	if (kafka->commit_reply != NULL)
		rd_kafka_queue_destroy(kafka->commit_reply);
	consumer_close(&kafka->consumer);
	collector_free(&kafka->collector);
	moved_keys_free(&kafka->moved_keys);
	free(kafka);
	source->state = NULL;
}

const struct source_driver kafka_driver = {kafka_check, kafka_connect, kafka_follow,
					   kafka_disconnect, NULL};
