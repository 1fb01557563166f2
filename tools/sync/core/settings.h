// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the command line and the configuration file say. Nothing writes these once they are
// loaded: a reload makes new ones.

#pragma once

#include "common/config/config.h"
#include "sync/core/position.h"
#include "sync/core/rule.h"

#define PASSWORD_LIMIT_BYTES 1024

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

enum record_format {
	FORMAT_AUTO, // raw, but one that is Debezium's counts as a loss
	FORMAT_RAW,
	FORMAT_DEBEZIUM,
};

// The columns that a raw Kafka record offers to its rule.
enum record_column {
	RECORD_KEY,
	RECORD_VALUE,
	RECORD_VERSION,
	RECORD_COLUMNS,
};

struct database_settings {
	const char *host;
	uint64_t port;
	const char *socket_path;
	const char *user;
	const char *password_path;
	const char *tls_ca_path;
	bool has_directives; // `comments`, or PostgreSQL's `messages`

	uint64_t server_id; // of MariaDB and MySQL

	// Of PostgreSQL.
	const char *name;
	const char *slot;
	const char *publication;
};

struct kafka_settings {
	const char *brokers;
	const char *topic;
	const char *group;
	const char *properties_path;
	uint64_t format;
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
	uint64_t second_delete_s;
	uint64_t check_period_s;
	uint64_t on_loss;
	uint64_t backlog_limit_bytes;
	uint64_t verify_rate;

	enum source_kind source;
	struct database_settings database;
	struct kafka_settings kafka;
	size_t rule_count;
	struct rule *rules[RULE_LIMIT];

	struct config config;
	char *owned_paths[6]; // the paths above that the file gave as relative ones
};

// End it with sync_settings_free(), also after a failure.
int sync_settings_load(struct sync_settings *settings, int argc, char **argv, struct error *error);
void sync_settings_free(struct sync_settings *settings);

// The name of the source's section, such as "mysql".
const char *sync_source_name(enum source_kind kind);

// Reads password-file, which may change between connections. The password is empty without one.
int sync_settings_read_password(const struct sync_settings *settings,
				char password[PASSWORD_LIMIT_BYTES], struct error *error);

// Describes the source and the rules as they were understood.
void sync_settings_print(const struct sync_settings *settings);
