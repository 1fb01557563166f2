// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A Kafka topic as a source. The daemon assigns itself every partition: the position file says
// where to read, and the group only shows the progress to others.

#include "sync/source.h"

#include "common/base/clock.h"
#include "sync/kafka/consumer.h"

#include <errno.h>
#include <stdlib.h>

#define REQUEST_TIMEOUT_MS 10000
#define POLL_MS 100
#define COMMIT_INTERVAL_MS 500
#define METADATA_INTERVAL_MS 30000

struct kafka {
	struct source *source;
	const struct sync_settings *settings;
	rd_kafka_t *consumer;
	struct harvest harvest;
	struct position lows; // the first offset that each partition still holds
	struct position committed;
	rd_kafka_queue_t *commit_reply; // NULL unless a commit is unanswered
};

static int fail(const struct kafka *kafka, rd_kafka_resp_err_t code, struct error *error) {
	return error_set(error, -EAGAIN, "cannot read topic %s at %s: %s",
			 kafka->settings->kafka.topic, kafka->settings->kafka.brokers,
			 rd_kafka_err2str(code));
}

static int count_partitions(const struct kafka *kafka, struct error *error) {
	rd_kafka_topic_t *topic =
		rd_kafka_topic_new(kafka->consumer, kafka->settings->kafka.topic, NULL);
	if (topic == NULL)
		return fail(kafka, rd_kafka_last_error(), error);
	const struct rd_kafka_metadata *metadata;
	rd_kafka_resp_err_t code =
		rd_kafka_metadata(kafka->consumer, false, topic, &metadata, REQUEST_TIMEOUT_MS);
	rd_kafka_topic_destroy(topic);
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		return fail(kafka, code, error);
	code = metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
	int count = code ? fail(kafka, code, error) : metadata->topics->partition_cnt;
	rd_kafka_metadata_destroy(metadata);
	return count <= POSITION_LANE_LIMIT
		       ? count
		       : error_set(error, -EINVAL, "a topic can have %d partitions at most",
				   POSITION_LANE_LIMIT);
}

static rd_kafka_topic_partition_list_t *offsets_of(const struct kafka *kafka,
						   const struct position *position) {
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
	for (size_t i = 0; i < position->count; i++)
		rd_kafka_topic_partition_list_add(list, kafka->settings->kafka.topic,
						  (int32_t)position->marks[i].lane)
			->offset = (int64_t)position->marks[i].sequence;
	return list;
}

static int read_bounds(struct kafka *kafka, int partitions, struct error *error) {
	struct source *source = kafka->source;
	source->end.count = source->after_gap.count = 0;
	for (uint32_t lane = 0; lane < (uint32_t)partitions; lane++) {
		int64_t low, high;
		rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
			kafka->consumer, kafka->settings->kafka.topic, (int32_t)lane, &low, &high,
			REQUEST_TIMEOUT_MS);
		if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
			return fail(kafka, code, error);
		struct mark oldest = {lane, 0, (uint64_t)low};
		const struct mark *place = position_find(&source->position, lane);
		bool is_held = place != NULL && place->sequence >= oldest.sequence &&
			       place->sequence <= (uint64_t)high;
		position_advance(&kafka->lows, oldest);
		position_advance(&source->end, (struct mark){lane, 0, (uint64_t)high});
		position_advance(&source->after_gap, is_held ? *place : oldest);
	}
	return 0;
}

// A first run goes on from the group's offsets, or else reads all that the topic holds.
static int read_first(struct kafka *kafka, struct error *error) {
	struct position *first = &kafka->source->first;
	position_copy(first, &kafka->lows);
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, first);
	rd_kafka_resp_err_t code = rd_kafka_committed(kafka->consumer, list, REQUEST_TIMEOUT_MS);
	for (int i = 0; i < list->cnt && !code; i++)
		if (list->elems[i].offset >= 0)
			position_advance(first, (struct mark){(uint32_t)list->elems[i].partition, 0,
							      (uint64_t)list->elems[i].offset});
	rd_kafka_topic_partition_list_destroy(list);
	return code ? fail(kafka, code, error) : 0;
}

static int kafka_connect(struct source *source, struct error *error) {
	struct kafka *kafka = source->state = calloc(1, sizeof(*kafka));
	if (kafka == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	kafka->source = source;
	kafka->settings = source->dispatcher->settings;
	kafka->harvest = harvest_start(&source->dispatcher->counters);
	int status = consumer_open(&kafka->consumer, &kafka->settings->kafka, error);
	int partitions = status < 0 ? status : count_partitions(kafka, error);
	status = partitions < 0 ? partitions : read_bounds(kafka, partitions, error);
	return status < 0 || source->position.count > 0 ? status : read_first(kafka, error);
}

// True once no commit is unanswered.
static bool settle_commit(struct kafka *kafka, bool wait) {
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

// Only what the position file holds, and so has been delivered. One at a time: librdkafka puts off
// a commit until it has found the group's coordinator, and may then send it after a newer one.
static void commit_offsets(struct kafka *kafka, bool wait) {
	if (!settle_commit(kafka, wait))
		return;
	struct dispatcher *dispatcher = kafka->source->dispatcher;
	pthread_mutex_lock(&dispatcher->lock);
	bool is_due = dispatcher->saved.count > 0 &&
		      (wait || !position_equal(&kafka->committed, &dispatcher->saved));
	position_copy(&kafka->committed, &dispatcher->saved);
	pthread_mutex_unlock(&dispatcher->lock);
	if (!is_due)
		return;
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, &kafka->committed);
	kafka->commit_reply = rd_kafka_queue_new(kafka->consumer);
	rd_kafka_commit_queue(kafka->consumer, list, kafka->commit_reply, NULL, NULL);
	rd_kafka_topic_partition_list_destroy(list);
	settle_commit(kafka, wait);
}

static struct span version_of(const struct kafka_settings *settings,
			      const rd_kafka_message_t *record, struct buffer digits) {
	rd_kafka_headers_t *headers;
	const void *data = NULL;
	size_t length = 0;
	if (settings->version_from == VERSION_HEADER) {
		if (rd_kafka_message_headers(record, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR)
			rd_kafka_header_get_last(headers, settings->version_header, &data, &length);
		return (struct span){data, length};
	}
	int64_t number = settings->version_from == VERSION_OFFSET
				 ? record->offset + 1
				 : rd_kafka_message_timestamp(record, NULL);
	buffer_append_unsigned(&digits, (uint64_t)MAX(number, 0));
	return buffer_span(&digits);
}

static int take_record(struct kafka *kafka, const rd_kafka_message_t *record,
		       const struct mark *mark, struct error *error) {
	struct dispatcher *dispatcher = kafka->source->dispatcher;
	char digits[24];
	struct span row[RECORD_COLUMNS] = {
		[RECORD_KEY] = {record->key, record->key_len},
		[RECORD_VALUE] = {record->payload, record->len},
		[RECORD_VERSION] = version_of(&kafka->settings->kafka, record,
					      buffer_fixed(digits, sizeof(digits))),
	};
	int64_t sent_ms = rd_kafka_message_timestamp(record, NULL);
	dispatcher->counters.source_lag_seconds =
		sent_ms > 0 ? (uint64_t)MAX((int64_t)clock_wall_ms() - sent_ms, 0) / 1000 : 0;
	dispatcher->counters.commits_total++;
	kafka->harvest.read_ms = clock_steady_ms();
	buffer_truncate(&kafka->harvest.changes, 0);
	if (record->key == NULL)
		harvest_add(&kafka->harvest, "a record", (struct change){.key = SPAN("")});
	for (size_t i = 0; i < kafka->settings->rule_count && record->key != NULL; i++)
		rule_apply(kafka->settings->rules[i], record->payload ? NULL : row,
			   record->payload ? row : NULL, &kafka->harvest);
	if (kafka->harvest.changes.overflowed)
		return error_set(error, -ENOMEM, "out of memory");
	return dispatcher_submit(dispatcher, buffer_span(&kafka->harvest.changes), mark, error);
}

static int take_message(struct kafka *kafka, const rd_kafka_message_t *message,
			struct error *error) {
	struct source *source = kafka->source;
	bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
	// The end of a partition can be past its last record, after a transaction's marker.
	struct mark mark = {(uint32_t)message->partition, 0, (uint64_t)message->offset + !is_end};
	if (message->err && !is_end)
		return fail(kafka, message->err, error);
	int status = is_end ? 0 : take_record(kafka, message, &mark, error);
	if (status < 0)
		return status;
	if (is_end)
		source->dispatcher->counters.source_lag_seconds = 0;
	position_advance(&source->position, mark);
	dispatcher_advance(source->dispatcher, &source->position);
	return 0;
}

// A partition that is new to the position is read from its very start.
static int assign(struct kafka *kafka, struct error *error) {
	struct source *source = kafka->source;
	for (uint32_t lane = 0; lane < source->end.count; lane++)
		if (position_find(&source->position, lane) == NULL)
			position_advance(&source->position, (struct mark){.lane = lane});
	if (!position_covers(&source->position, &kafka->lows) ||
	    !position_covers(&source->end, &source->position))
		return error_set(error, -ESTALE,
				 "topic %s no longer holds the records after the saved position",
				 kafka->settings->kafka.topic);
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, &source->position);
	rd_kafka_resp_err_t code = rd_kafka_assign(kafka->consumer, list);
	rd_kafka_topic_partition_list_destroy(list);
	source->dispatcher->is_in_log = true;
	return code ? fail(kafka, code, error) : 0;
}

static int kafka_follow(struct source *source, struct error *error) {
	struct kafka *kafka = source->state;
	uint64_t commit_ms = 0, metadata_ms = clock_steady_ms() + METADATA_INTERVAL_MS;
	int status = assign(kafka, error);
	while (status == 0 && !source->dispatcher->halt->requested) {
		rd_kafka_message_t *message = rd_kafka_consumer_poll(kafka->consumer, POLL_MS);
		if (message != NULL) {
			status = take_message(kafka, message, error);
			rd_kafka_message_destroy(message);
		}
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= commit_ms) {
			commit_offsets(kafka, false);
			commit_ms = now_ms + COMMIT_INTERVAL_MS;
		}
		if (status == 0 && now_ms >= metadata_ms) {
			int count = count_partitions(kafka, error);
			if (count != (int)source->end.count)
				return count < 0 ? count
						 : error_set(error, -EAGAIN,
							     "the topic has new partitions");
			metadata_ms = now_ms + METADATA_INTERVAL_MS;
		}
	}
	return status;
}

static void kafka_disconnect(struct source *source) {
	struct kafka *kafka = source->state;
	if (kafka == NULL)
		return;
	if (kafka->consumer != NULL) {
		commit_offsets(kafka, true);
		if (kafka->commit_reply != NULL)
			rd_kafka_queue_destroy(kafka->commit_reply);
		rd_kafka_destroy_flags(kafka->consumer, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
	}
	harvest_free(&kafka->harvest);
	free(kafka);
	source->state = NULL;
}

const struct source_driver kafka_driver = {kafka_connect, kafka_follow, kafka_disconnect};
