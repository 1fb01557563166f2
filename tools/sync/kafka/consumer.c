// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/consumer.h"

#include <errno.h>
#include <stdlib.h>

// librdkafka's own message would quote the value, which may be a password.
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

int consumer_open(rd_kafka_t **consumer, const struct kafka_settings *settings,
		  struct error *error) {
	// Set after the user's properties, since delivery rests on them.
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
