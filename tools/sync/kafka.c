// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A Kafka topic as a source. The daemon assigns itself every partition, and the position file says
// where to read. It commits offsets to its consumer group only so that others can see its
// progress, and as the start of a run that has no position file.

#include "sync/delivery/source.h"

#include <errno.h>
#include <librdkafka/rdkafka.h>
#include <stdlib.h>

#define REQUEST_TIMEOUT_MS 10000
#define POLL_MS 100
#define COMMIT_INTERVAL_MS 500
#define METADATA_INTERVAL_MS 30000

struct kafka {
	struct source *source;
	const struct sync_settings *settings;
	rd_kafka_t *consumer;
	struct collector collector;
	struct position oldest; // the first offset that each partition still holds
	struct position committed;
	rd_kafka_queue_t *commit_reply; // NULL unless a commit is unanswered
};

// The error leaves out librdkafka's own message, which quotes the value: it may be a password.
static int load_properties(rd_kafka_conf_t *conf, const char *path, struct error *error) {
	FILE *file = fopen(path, "re");
	if (file == NULL)
		return error_set(error, -EINVAL, "cannot read %s: %s; check properties-file", path,
				 strerror(errno));
	char *line = NULL;
	size_t capacity = 0;
	int status = 0;
	for (unsigned number = 1; status == 0 && getline(&line, &capacity, file) > 0; number++) {
		line[strcspn(line, "\r\n")] = '\0';
		char *value = line + strspn(line, " \t\xef\xbb\xbf"), *name = strsep(&value, "=");
		name[strcspn(name, " \t")] = '\0';
		if (*name != '\0' && *name != '#' &&
		    (value == NULL || rd_kafka_conf_set(conf, name, value + strspn(value, " \t"),
							NULL, 0) != RD_KAFKA_CONF_OK))
			status = error_set(error, -EINVAL,
					   "%s:%u: expected NAME=VALUE that librdkafka accepts",
					   path, number);
	}
	free(line);
	fclose(file);
	return status;
}

static void log_client(UNUSED const rd_kafka_t *consumer, UNUSED int level,
		       UNUSED const char *facility, const char *text) {
	log_warning("kafka: %s", text);
}

// The consumer commits nothing by itself, and reports an offset that is gone as an error.
static int open_consumer(rd_kafka_t **consumer, const struct kafka_settings *settings,
			 struct error *error) {
	// Delivery depends on these, so they are set last and override the user's properties.
	const char *const fixed[][2] = {
		{"bootstrap.servers", settings->brokers}, {"group.id", settings->group},
		{"enable.auto.commit", "false"},          {"auto.offset.reset", "error"},
		{"enable.partition.eof", "true"},         {"isolation.level", "read_committed"},
	};
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);
	rd_kafka_conf_set_log_cb(conf, log_client);
	int status = settings->properties_path
			     ? load_properties(conf, settings->properties_path, error)
			     : 0;
	for (size_t i = 0; i < ARRAY_LENGTH(fixed); i++)
		rd_kafka_conf_set(conf, fixed[i][0], fixed[i][1], NULL, 0);
	char cause[256];
	*consumer =
		status == 0 ? rd_kafka_new(RD_KAFKA_CONSUMER, conf, cause, sizeof(cause)) : NULL;
	if (*consumer != NULL) {
		rd_kafka_poll_set_consumer(*consumer);
		return 0;
	}
	rd_kafka_conf_destroy(conf);
	return status < 0 ? status
			  : error_set(error, -EINVAL, "kafka: %s; check properties-file", cause);
}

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
	return count <= POSITION_PARTITION_LIMIT
		       ? count
		       : error_set(error, -EINVAL, "a topic can have %d partitions at most",
				   POSITION_PARTITION_LIMIT);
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

// Notes the first and the last offset of each partition. After a gap, a partition goes on from its
// saved offset if the topic still holds that, and otherwise from its oldest record.
static int read_bounds(struct kafka *kafka, int partitions, struct error *error) {
	struct source *source = kafka->source;
	source->end.count = source->fallback.count = 0;
	for (uint32_t partition = 0; partition < (uint32_t)partitions; partition++) {
		int64_t low, high;
		rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
			kafka->consumer, kafka->settings->kafka.topic, (int32_t)partition, &low,
			&high, REQUEST_TIMEOUT_MS);
		if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
			return fail(kafka, code, error);
		struct commit_id oldest = {partition, 0, (uint64_t)low};
		const struct commit_id *saved = position_find(&source->position, partition);
		bool is_held = saved != NULL && saved->sequence >= oldest.sequence &&
			       saved->sequence <= (uint64_t)high;
		position_set(&kafka->oldest, oldest);
		position_set(&source->end, (struct commit_id){partition, 0, (uint64_t)high});
		position_set(&source->fallback, is_held ? *saved : oldest);
	}
	return 0;
}

// A first run goes on from the group's offsets, or else reads all that the topic holds.
static int read_group_offsets(struct kafka *kafka, struct error *error) {
	struct position *first = &kafka->source->fallback;
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, first);
	rd_kafka_resp_err_t code = rd_kafka_committed(kafka->consumer, list, REQUEST_TIMEOUT_MS);
	for (int i = 0; i < list->cnt && !code; i++)
		if (list->elems[i].offset >= 0)
			position_set(first, (struct commit_id){(uint32_t)list->elems[i].partition,
							       0, (uint64_t)list->elems[i].offset});
	rd_kafka_topic_partition_list_destroy(list);
	return code ? fail(kafka, code, error) : 0;
}

static int kafka_connect(struct source *source, struct error *error) {
	struct kafka *kafka = source->state = calloc(1, sizeof(*kafka));
	if (kafka == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	kafka->source = source;
	kafka->settings = source->queues->settings;
	kafka->collector = collector_make(&source->queues->counters);
	int status = open_consumer(&kafka->consumer, &kafka->settings->kafka, error);
	int partitions = status < 0 ? status : count_partitions(kafka, error);
	status = partitions < 0 ? partitions : read_bounds(kafka, partitions, error);
	return status < 0 || source->position.count > 0 ? status : read_group_offsets(kafka, error);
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
	kafka->commit_reply = rd_kafka_queue_new(kafka->consumer);
	rd_kafka_commit_queue(kafka->consumer, list, kafka->commit_reply, NULL, NULL);
	rd_kafka_topic_partition_list_destroy(list);
	take_commit_reply(kafka, wait);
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
		       const struct commit_id *id, struct error *error) {
	struct queues *queues = kafka->source->queues;
	char digits[24];
	struct span row[RECORD_COLUMNS] = {
		[RECORD_KEY] = {record->key, record->key_len},
		[RECORD_VALUE] = {record->payload, record->len},
		[RECORD_VERSION] = version_of(&kafka->settings->kafka, record,
					      buffer_fixed(digits, sizeof(digits))),
	};
	int64_t sent_ms = rd_kafka_message_timestamp(record, NULL);
	queues->counters.source_lag_seconds =
		sent_ms > 0 ? (uint64_t)MAX((int64_t)clock_wall_ms() - sent_ms, 0) / 1000 : 0;
	queues->counters.commits_total++;
	kafka->collector.read_ms = clock_steady_ms();
	buffer_truncate(&kafka->collector.changes, 0);
	if (record->key == NULL)
		collector_reject_key(&kafka->collector, "a record", SPAN(""));
	for (size_t i = 0; i < kafka->settings->rule_count && record->key != NULL; i++)
		rule_apply(kafka->settings->rules[i], record->payload ? NULL : row,
			   record->payload ? row : NULL, &kafka->collector);
	if (kafka->collector.changes.overflowed)
		return error_set(error, -ENOMEM, "out of memory");
	return queues_add(queues, buffer_span(&kafka->collector.changes), id, false, error);
}

static int take_message(struct kafka *kafka, const rd_kafka_message_t *message,
			struct error *error) {
	struct source *source = kafka->source;
	bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
	// A transaction's commit marker takes an offset but is no record, so the end of a partition
	// moves the position too. Otherwise --drain would never see the position reach the end.
	struct commit_id id = {(uint32_t)message->partition, 0,
			       (uint64_t)message->offset + !is_end};
	if (message->err && !is_end)
		return fail(kafka, message->err, error);
	int status = is_end ? 0 : take_record(kafka, message, &id, error);
	if (status < 0)
		return status;
	if (is_end)
		source->queues->counters.source_lag_seconds = 0;
	position_set(&source->position, id);
	queues_advance(source->queues, &source->position);
	return 0;
}

// A partition that is new to the position is read from its very start.
static int assign(struct kafka *kafka, struct error *error) {
	struct source *source = kafka->source;
	for (uint32_t partition = 0; partition < source->end.count; partition++)
		if (position_find(&source->position, partition) == NULL)
			position_set(&source->position, (struct commit_id){.partition = partition});
	if (!position_covers(&source->position, &kafka->oldest) ||
	    !position_covers(&source->end, &source->position))
		return error_set(error, -ESTALE,
				 "topic %s no longer holds the records after the saved position",
				 kafka->settings->kafka.topic);
	rd_kafka_topic_partition_list_t *list = offsets_of(kafka, &source->position);
	rd_kafka_resp_err_t code = rd_kafka_assign(kafka->consumer, list);
	rd_kafka_topic_partition_list_destroy(list);
	source->queues->found_position = true;
	return code ? fail(kafka, code, error) : 0;
}

static int kafka_follow(struct source *source, struct error *error) {
	struct kafka *kafka = source->state;
	uint64_t commit_ms = 0, metadata_ms = clock_steady_ms() + METADATA_INTERVAL_MS;
	int status = assign(kafka, error);
	while (status == 0 && !source->queues->shutdown.requested) {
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
	collector_free(&kafka->collector);
	free(kafka);
	source->state = NULL;
}

const struct source_driver kafka_driver = {kafka_connect, kafka_follow, kafka_disconnect, NULL};
