// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "unit/sync/log_rig.h"

#include "common/base/assertions.h"

#include <endian.h>
#include <stdlib.h>

static struct rule users = {
	.name = "rule users",
	.qualified_table = "app.users",
	.key_texts = {1, {"user:${id}"}},
	.action = ACTION_UPDATE,
	.value_text = "${name:json}",
	.version_name = "revision",
};

static struct rule names = {
	.name = "rule names",
	.qualified_table = "app.users",
	.key_texts = {1, {"name:${name}"}},
};

static struct rule types = {
	.name = "rule types",
	.qualified_table = "app.types",
	.key_texts = {1, {"types:${id}"}},
	.action = ACTION_UPDATE,
	.value_text = "${y}|${tiny}|${big}|${price}|${c:json}|${bin:json}|${body:json}|${e}|${d}|${"
		      "dt}|${ts}",
	.version_name = "id",
};

static struct sync_settings settings = {.mariadb.comments = true,
					.rules = {&users, &names, &types}};

void log_rig_open(struct log_rig *rig) {
	for (; settings.rules[settings.rule_count] != NULL; settings.rule_count++)
		ASSERT(rule_compile(settings.rules[settings.rule_count], &rig->error) == 0);
	*rig = (struct log_rig){0};
	event_parser_init(&rig->parser, &settings, &rig->counters);
	rig->parser.server_id = 1;
	rig->parser.backslash_escapes = rig->parser.has_checksums = true;
}

static int parse_copy(struct log_rig *rig, struct span event, size_t checksum_bytes) {
	size_t length = event.length + checksum_bytes;
	char *copy = malloc(MAX(length, 1));
	ASSERT(copy != NULL);
	uint32_t checksum = htole32(crc32_z(0, (const Bytef *)event.data, event.length));
	memcpy(copy, event.data, event.length);
	memcpy(copy + event.length, &checksum, checksum_bytes);
	int outcome = event_parse(&rig->parser, (struct span){copy, length}, &rig->error);
	free(copy);
	return outcome;
}

int log_rig_parse(struct log_rig *rig, struct span event) {
	return parse_copy(rig, event, 0);
}

int log_rig_parse_with_checksum(struct log_rig *rig, struct span event) {
	return parse_copy(rig, event, rig->parser.has_checksums ? CHECKSUM_BYTES : 0);
}
