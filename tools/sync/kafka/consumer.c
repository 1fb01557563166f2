// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/consumer.h"

#include <errno.h>
#include <stdlib.h>

#define REQUEST_TIMEOUT_MS 10000
// For an answer that the daemon can do without.
#define SHORT_TIMEOUT_MS 2000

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
	static struct log_limit warnings;
	if (log_limit_allows(&warnings))
		log_warning("kafka: %s", text);
}

int consumer_open(struct consumer *consumer, const struct kafka_settings *settings,
		  struct error *error) {
	// Once its queue is full, librdkafka fetches nothing for a second, so a backlog is read at
	// one queue a second. Only from version 2.2 can that pause be shortened.
	static const char *const defaults[][2] = {
		{"log_level", "3"},
		{"queued.min.messages", "500000"},
		{"queued.max.messages.kbytes", "131072"},
		{"fetch.queue.backoff.ms", "10"},
	};
	// Delivery depends on these, so they are set last and override the user's properties.
	const char *const fixed[][2] = {
		{"bootstrap.servers", settings->brokers}, {"group.id", settings->group},
		{"enable.auto.commit", "false"},          {"auto.offset.reset", "error"},
		{"enable.partition.eof", "true"},         {"isolation.level", "read_committed"},
	};
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	for (size_t i = 0; i < ARRAY_LENGTH(defaults); i++)
		rd_kafka_conf_set(conf, defaults[i][0], defaults[i][1], NULL, 0);
	rd_kafka_conf_set_log_cb(conf, log_client);
	int status = settings->properties_path
			     ? load_properties(conf, settings->properties_path, error)
			     : 0;
	for (size_t i = 0; i < ARRAY_LENGTH(fixed); i++)
		rd_kafka_conf_set(conf, fixed[i][0], fixed[i][1], NULL, 0);
	char cause[256];
	consumer->settings = settings;
	consumer->handle =
		status == 0 ? rd_kafka_new(RD_KAFKA_CONSUMER, conf, cause, sizeof(cause)) : NULL;
	if (consumer->handle != NULL) {
		rd_kafka_poll_set_consumer(consumer->handle);
		return 0;
	}
	rd_kafka_conf_destroy(conf);
	return status < 0 ? status
			  : error_set(error, -EINVAL, "kafka: %s; check properties-file", cause);
}

void consumer_close(struct consumer *consumer) {
	if (consumer->handle != NULL)
		rd_kafka_destroy_flags(consumer->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

int consumer_failed(const struct consumer *consumer, rd_kafka_resp_err_t code,
		    struct error *error) {
	const struct kafka_settings *settings = consumer->settings;
	if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
	    code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
		return error_set(
			error, -EINVAL,
			"the account may not read; run: kafka-acls.sh --bootstrap-server %s --add "
			"--allow-principal User:NAME --consumer --topic %s --group %s",
			settings->brokers, settings->topic, settings->group);
	return error_set(error, code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? -EINVAL : -EAGAIN,
			 "cannot read topic %s at %s: %s", settings->topic, settings->brokers,
			 rd_kafka_err2str(code));
}

// Returns how many partitions there are, and gives each one's leader, or -1.
static int query_leaders(const struct consumer *consumer, int timeout_ms,
			 int32_t leaders[POSITION_ENTRY_LIMIT], struct error *error) {
	rd_kafka_topic_t *handle =
		rd_kafka_topic_new(consumer->handle, consumer->settings->topic, NULL);
	if (handle == NULL)
		return consumer_failed(consumer, rd_kafka_last_error(), error);
	const struct rd_kafka_metadata *metadata;
	rd_kafka_resp_err_t code =
		rd_kafka_metadata(consumer->handle, false, handle, &metadata, timeout_ms);
	rd_kafka_topic_destroy(handle);
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
		return consumer_failed(consumer, code, error);
	const struct rd_kafka_metadata_topic *topic = metadata->topics;
	code = metadata->topic_cnt == 1 ? topic->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
	int count = code ? consumer_failed(consumer, code, error) : topic->partition_cnt;
	if (count > POSITION_ENTRY_LIMIT)
		count = error_set(error, -EINVAL, "a topic can have %d partitions at most",
				  POSITION_ENTRY_LIMIT);
	memset(leaders, -1, POSITION_ENTRY_LIMIT * sizeof(*leaders));
	for (int i = 0; i < count; i++)
		if (topic->partitions[i].id >= 0 && topic->partitions[i].id < count)
			leaders[topic->partitions[i].id] = topic->partitions[i].leader;
	rd_kafka_metadata_destroy(metadata);
	return count;
}

int consumer_count_partitions(const struct consumer *consumer, struct error *error) {
	int32_t leaders[POSITION_ENTRY_LIMIT];
	return query_leaders(consumer, SHORT_TIMEOUT_MS, leaders, error);
}

// Adds the first or the next offset of each partition that has this leader. librdkafka's own call
// for those two would wait without end for a leader that is down.
static bool query_offsets(const struct consumer *consumer, const int32_t *leaders, int count,
			  int32_t leader, int64_t which, struct position *offsets) {
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
	for (int i = 0; i < count; i++)
		if (leaders[i] == leader)
			rd_kafka_topic_partition_list_add(list, consumer->settings->topic, i)
				->offset = which;
	bool answered = !rd_kafka_offsets_for_times(consumer->handle, list, SHORT_TIMEOUT_MS);
	for (const rd_kafka_topic_partition_t *each = list->elems;
	     answered && each < list->elems + list->cnt; each++)
		if (!each->err && each->offset >= 0)
			position_set(offsets,
				     (struct commit_id){.partition = (uint32_t)each->partition,
							.sequence = (uint64_t)each->offset});
	rd_kafka_topic_partition_list_destroy(list);
	return answered;
}

// Each leader is asked apart, so that one which is down hides no other's answer.
int consumer_query_bounds(const struct consumer *consumer, struct position *oldest,
			  struct position *end, struct error *error) {
	int32_t leaders[POSITION_ENTRY_LIMIT];
	int count = query_leaders(consumer, REQUEST_TIMEOUT_MS, leaders, error);
	oldest->count = end->count = 0;
	for (int i = 0; i < count; i++) {
		int32_t leader = leaders[i];
		if (leader >= 0 && query_offsets(consumer, leaders, count, leader,
						 RD_KAFKA_OFFSET_BEGINNING, oldest))
			query_offsets(consumer, leaders, count, leader, RD_KAFKA_OFFSET_END, end);
		for (int other = i; other < count; other++)
			leaders[other] = leaders[other] == leader ? -1 : leaders[other];
	}
	return count;
}

void consumer_get_fetched_ends(const struct consumer *consumer, uint32_t partitions,
			       struct position *ends) {
	for (uint32_t i = 0; i < partitions; i++) {
		int64_t low, high;
		if (!rd_kafka_get_watermark_offsets(consumer->handle, consumer->settings->topic,
						    (int32_t)i, &low, &high) &&
		    high >= 0)
			position_set(ends, (struct commit_id){.partition = i,
							      .sequence = (uint64_t)high});
	}
}

static uint64_t tombstone_life_in(const rd_kafka_ConfigResource_t *topic) {
	size_t count = 0;
	const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(topic, &count);
	uint64_t life_ms = DEFAULT_TOMBSTONE_LIFE_MS, number;
	for (size_t i = 0; entries != NULL && i < count; i++) {
		const char *name = rd_kafka_ConfigEntry_name(entries[i]),
			   *value = rd_kafka_ConfigEntry_value(entries[i]);
		if (value == NULL)
			continue;
		if (strcmp(name, "cleanup.policy") == 0 && strstr(value, "compact") == NULL)
			return RETAINED_FOR_EVER;
		if (strcmp(name, "delete.retention.ms") == 0 &&
		    span_to_unsigned(span_of(value), &number))
			life_ms = number;
	}
	return life_ms;
}

static int read_configs(rd_kafka_event_t *reply, uint64_t *life_ms, struct error *error) {
	rd_kafka_resp_err_t code =
		reply != NULL ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
	size_t count = 0;
	const rd_kafka_ConfigResource_t **topics =
		code ? NULL
		     : rd_kafka_DescribeConfigs_result_resources(
			       rd_kafka_event_DescribeConfigs_result(reply), &count);
	if (count > 0)
		code = rd_kafka_ConfigResource_error(topics[0]);
	if (code || count == 0)
		return error_set(error,
				 code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? -EINVAL
										      : -EAGAIN,
				 "cannot describe the topic's configs: %s", rd_kafka_err2str(code));
	*life_ms = tombstone_life_in(topics[0]);
	return 0;
}

int consumer_query_tombstone_life(const struct consumer *consumer, uint64_t *life_ms,
				  struct error *error) {
	rd_kafka_ConfigResource_t *topic =
		rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, consumer->settings->topic);
	rd_kafka_AdminOptions_t *options =
		rd_kafka_AdminOptions_new(consumer->handle, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
	rd_kafka_queue_t *replies = rd_kafka_queue_new(consumer->handle);
	rd_kafka_AdminOptions_set_request_timeout(options, REQUEST_TIMEOUT_MS / 2, NULL, 0);
	rd_kafka_DescribeConfigs(consumer->handle, &topic, 1, options, replies);
	rd_kafka_event_t *reply = rd_kafka_queue_poll(replies, REQUEST_TIMEOUT_MS);
	int status = read_configs(reply, life_ms, error);
	rd_kafka_event_destroy(reply);
	rd_kafka_queue_destroy(replies);
	rd_kafka_AdminOptions_destroy(options);
	rd_kafka_ConfigResource_destroy(topic);
	return status;
}

// librdkafka waits for a leader without a word, so a consumer cannot tell such a partition from an
// idle one.
int kafka_check(const struct sync_settings *settings, struct findings *findings,
		struct error *error) {
	struct consumer consumer = {0};
	struct position oldest, end;
	int status = consumer_open(&consumer, &settings->kafka, error);
	int count = status < 0 ? status : consumer_query_bounds(&consumer, &oldest, &end, error);
	for (int i = 0; i < count; i++) {
		if (position_find(&end, (uint32_t)i) != NULL)
			continue;
		findings->stuck_partitions++;
		findings_add(findings, FINDING_FAULT, ALL_KEYS,
			     "partition %d of %s has no leader that answers, so its changes wait; "
			     "see to the brokers",
			     i, settings->kafka.topic);
	}
	consumer_close(&consumer);
	return MIN(count, 0);
}
