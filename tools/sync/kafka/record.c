// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/record.h"

#include "common/base/clock.h"
#include "sync/kafka/debezium.h"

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

static void collect_raw(const struct sync_settings *settings, const rd_kafka_message_t *record,
			struct collector *collector) {
	char digits[24];
	struct span row[RECORD_COLUMNS] = {
		[RECORD_KEY] = {record->key, record->key_len},
		[RECORD_VALUE] = {record->payload, record->len},
		[RECORD_VERSION] =
			version_of(&settings->kafka, record, buffer_fixed(digits, sizeof(digits))),
	};
	// Offsets start again in a new partition, and the clocks of producers differ.
	collector->may_be_misnumbered = settings->kafka.version_from != VERSION_HEADER;
	if (record->key == NULL)
		collector_reject_key(collector, "a record", SPAN(""));
	for (size_t i = 0; i < settings->rule_count && record->key != NULL; i++)
		rule_apply(settings->rules[i], record->payload ? NULL : row,
			   record->payload ? row : NULL, collector);
}

void record_collect(const struct sync_settings *settings, const rd_kafka_message_t *record,
		    struct collector *collector) {
	struct span key = {record->key, record->key_len}, value = {record->payload, record->len};
	int64_t sent_ms = rd_kafka_message_timestamp(record, NULL);
	collector_begin(collector, sent_ms > 0 ? (uint64_t)sent_ms : clock_wall_ms());
	if (settings->kafka.format == FORMAT_DEBEZIUM)
		debezium_collect(settings, key, value, collector);
	else if (settings->kafka.format == FORMAT_AUTO && span_starts_with(key, SPAN("{")) &&
		 debezium_recognises(value))
		loss_note(&collector->loss, ALL_KEYS,
			  "the topic has Debezium's records; set format = debezium and name "
			  "columns in the keys, or set format = raw");
	else
		collect_raw(settings, record, collector);
}
