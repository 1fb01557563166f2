// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the command line and the configuration file say. Nothing writes these after the start.

#pragma once

#include "common/config/config.h"
#include "sync/core/position.h"
#include "sync/core/rule.h"

#define RULE_LIMIT 256

enum loss_policy {
	ON_LOSS_STOP,
	ON_LOSS_FLUSH,
};

enum delete_route {
	ROUTE_DIRECT,
	ROUTE_ROUTER,
};

enum kafka_version {
	VERSION_HEADER,
	VERSION_OFFSET,
	VERSION_TIMESTAMP,
};

// The columns that a Kafka record offers to its rule.
enum record_column {
	RECORD_KEY,
	RECORD_VALUE,
	RECORD_VERSION,
	RECORD_COLUMNS,
};

struct mariadb_settings {
	const char *host;
	uint64_t port;
	const char *socket_path;
	const char *user;
	const char *password_path;
	const char *tls_ca_path;
	uint64_t server_id;
	bool comments;
};

struct kafka_settings {
	const char *brokers;
	const char *topic;
	const char *group;
	const char *properties_path;
	uint64_t version_from;
	const char *version_header;
};

struct sync_settings {
	const char *config_path;
	bool check_config;
	bool drain;
	bool force_bootstrap;
	bool print_version;

	const char *cluster_path;
	const char *position_path;
	const char *metrics_address;
	uint64_t route;
	uint64_t holdoff_s;
	uint64_t on_loss;
	uint64_t backlog_limit_bytes;
	uint64_t verify_rate;

	enum source_kind source;
	struct mariadb_settings mariadb;
	struct kafka_settings kafka;
	size_t rule_count;
	struct rule *rules[RULE_LIMIT];

	struct config config;
	char *owned_paths[6]; // the paths above that the file gave as relative ones
};

// End it with sync_settings_free(), also after a failure.
int sync_settings_load(struct sync_settings *settings, int argc, char **argv, struct error *error);
void sync_settings_free(struct sync_settings *settings);

// Describes the source and the rules as they were understood.
void sync_settings_print(const struct sync_settings *settings);
