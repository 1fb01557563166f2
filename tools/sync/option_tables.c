// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every option of memlane-sync. docs/invalidation.md describes each.

#include "sync/settings.h"

#define FIELD(member) offsetof(struct sync_settings, member)
#define RULE(member) offsetof(struct rule, member)
// Past this the protocol reads a TTL as a date.
#define TTL_LIMIT_S (30 * 86400)
#define PASSWORD_ADVICE "put it in a file that only the daemon can read, named in password-file"
#define TABLE_OF(array) .rows = (array), .row_count = ARRAY_LENGTH(array)

// clang-format off
// name, letter, type, field, argument, default, minimum, maximum, help
static const struct option_row invocation_rows[] = {
	{"config", 'c', OPTION_TEXT, FIELD(config_path), "FILE", "/etc/memlane/sync.conf", 0, 0,
	 "the source and the rules"},
	{"check-config", 0, OPTION_FLAG, FIELD(check_config), NULL, NULL, 0, 0,
	 "print the configuration as it is understood, connect to nothing, and exit"},
	{"drain", 0, OPTION_FLAG, FIELD(drain), NULL, NULL, 0, 0,
	 "deliver what the log holds now, finish the scans that are due, and exit"},
	{"bootstrap", 0, OPTION_FLAG, FIELD(force_bootstrap), NULL, NULL, 0, 0,
	 "scan each table that has a bootstrap now, whether or not it is due"},
	{"version", 'V', OPTION_FLAG, FIELD(print_version), NULL, NULL, 0, 0,
	 "print the version and exit"},
	{"password", 0, OPTION_REFUSED, 0, "TEXT", NULL, 0, 0, PASSWORD_ADVICE},
};

static const struct option_row sync_rows[] = {
	{"cluster", 0, OPTION_TEXT, FIELD(cluster_path), "FILE", "/etc/memlane/cluster.conf", 0, 0,
	 "the cluster file of this region"},
	{"position", 0, OPTION_TEXT, FIELD(position_path), "FILE",
	 "/var/lib/memlane-sync/position.json", 0, 0, "where to keep the place in the log"},
	{"route", 0, OPTION_CHOICE, FIELD(route), "direct|router", "direct", 0, 0,
	 "send plain deletes to each server, or to its cluster's router"},
	{"hold-off", 0, OPTION_SECONDS, FIELD(holdoff_s), "SECONDS", "0", 0, 3600,
	 "how long a deleted key refuses fills"},
	{"on-loss", 0, OPTION_CHOICE, FIELD(on_loss), "stop|flush", "stop", 0, 0,
	 "when changes are lost: exit with 3, or flush the servers that lack them"},
	{"backlog-limit", 0, OPTION_BYTES, FIELD(backlog_limit_bytes), "SIZE", "64m",
	 4 * KIBIBYTE, 64 * GIBIBYTE, "how much may wait for one server"},
	{"metrics", 0, OPTION_TEXT, FIELD(metrics_address), "[ADDRESS:]PORT", NULL, 0, 0,
	 "serve /metrics for Prometheus here; a bare port is on 127.0.0.1"},
	{"verify-rate", 0, OPTION_NUMBER, FIELD(verify_rate), "COUNT", "10", 0, 100,
	 "changes a second to check against the caches; 0 for none"},
};

static const struct option_row mariadb_rows[] = {
	{"host", 0, OPTION_TEXT, FIELD(mariadb.host), "HOST", "127.0.0.1", 0, 0,
	 "the server that this region's applications read"},
	{"port", 0, OPTION_NUMBER, FIELD(mariadb.port), "PORT", "3306", 1, UINT16_MAX, "its port"},
	{"socket", 0, OPTION_TEXT, FIELD(mariadb.socket_path), "PATH", NULL, 0, 0,
	 "its Unix socket, in place of host and port"},
	{"user", 0, OPTION_TEXT, FIELD(mariadb.user), "NAME", "memlane_sync", 0, 0, "the account"},
	{"password-file", 0, OPTION_TEXT, FIELD(mariadb.password_path), "FILE", NULL, 0, 0,
	 "holds the password on its first line"},
	{"password", 0, OPTION_REFUSED, 0, "TEXT", NULL, 0, 0, PASSWORD_ADVICE},
	{"tls-ca", 0, OPTION_TEXT, FIELD(mariadb.authority_path), "FILE", NULL, 0, 0,
	 "require TLS, and a server certificate that this authority signed"},
	{"server-id", 0, OPTION_NUMBER, FIELD(mariadb.server_id), "NUMBER", NULL, 1, UINT32_MAX,
	 "unique among the server's replicas; by default a hash of host and position file"},
	{"comments", 0, OPTION_FLAG, FIELD(mariadb.comments), NULL, "yes", 0, 0,
	 "take keys from comments in statements"},
};

static const struct option_row kafka_rows[] = {
	{"brokers", 0, OPTION_TEXT, FIELD(kafka.brokers), "HOST:PORT,...", NULL, 0, 0,
	 "where to find the cluster"},
	{"topic", 0, OPTION_TEXT, FIELD(kafka.topic), "NAME", NULL, 0, 0, "all of it is read"},
	{"group", 0, OPTION_TEXT, FIELD(kafka.group), "NAME", "memlane-sync", 0, 0,
	 "the consumer group under which offsets are committed; one for each region"},
	{"properties-file", 0, OPTION_TEXT, FIELD(kafka.properties_path), "FILE", NULL, 0, 0,
	 "NAME=VALUE lines for librdkafka, such as those of TLS and SASL"},
	{"version-from", 0, OPTION_CHOICE, FIELD(kafka.version_from), "header|offset|timestamp",
	 "header", 0, 0, "what a record's version is"},
	{"version-header", 0, OPTION_TEXT, FIELD(kafka.version_header), "NAME", "version", 0, 0,
	 "the header that holds it, in decimal digits"},
};

static const struct option_row rule_rows[] = {
	{"table", 0, OPTION_TEXT, RULE(qualified_table), "DATABASE.TABLE", NULL, 0, 0,
	 "whose rows the rule follows"},
	{"key", 0, OPTION_LIST, RULE(key_texts), "TEMPLATE", NULL, 0, 0, "a key of each row"},
	{"escape", 0, OPTION_CHOICE, RULE(escape), "percent|none", "percent", 0, 0,
	 "what becomes of the bytes that a key cannot hold"},
	{"action", 0, OPTION_CHOICE, RULE(action), "invalidate|update", "invalidate", 0, 0,
	 "delete the keys, or store the new value"},
	{"value", 0, OPTION_TEXT, RULE(value_text), "TEMPLATE", NULL, 0, 0, "what to store"},
	{"version", 0, OPTION_TEXT, RULE(version_name), "COLUMN", NULL, 0, 0,
	 "an integer that every write raises"},
	{"flags", 0, OPTION_NUMBER, RULE(flags), "NUMBER", "0", 0, UINT32_MAX,
	 "the client flags of the value"},
	{"ttl", 0, OPTION_SECONDS, RULE(ttl_s), "SECONDS", "0", 0, TTL_LIMIT_S,
	 "the life of the value; 0 for no end"},
	{"tombstone-ttl", 0, OPTION_SECONDS, RULE(tombstone_ttl_s), "SECONDS", NULL, 10, TTL_LIMIT_S,
	 "how long a delete bars older versions"},
	{"bootstrap", 0, OPTION_FLAG, RULE(bootstrap), NULL, NULL, 0, 0, "scan the table once"},
	{"bootstrap-period", 0, OPTION_SECONDS, RULE(bootstrap_period_s), "SECONDS", NULL,
	 1, TTL_LIMIT_S, "scan it this often"},
	{"bootstrap-rate", 0, OPTION_NUMBER, RULE(bootstrap_rate), "ROWS", "10000", 1, 100000000,
	 "rows a second, at most"},
	{"allow-cascades", 0, OPTION_FLAG, RULE(allow_cascades), NULL, NULL, 0, 0,
	 "accept a table that foreign keys change without a trace in the log"},
};
// clang-format on

const struct option_table invocation_table = {
	.command = "memlane-sync",
	.summary = "Keeps caches true to a database, from its binary log or from a Kafka topic.\n"
		   "The options from --cluster on can also be given in the file's [sync] section.",
	TABLE_OF(invocation_rows),
};
const struct option_table sync_table = {TABLE_OF(sync_rows)};
const struct option_table mariadb_table = {TABLE_OF(mariadb_rows)};
const struct option_table kafka_table = {TABLE_OF(kafka_rows)};
const struct option_table rule_table = {TABLE_OF(rule_rows)};
