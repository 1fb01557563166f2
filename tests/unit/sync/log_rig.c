// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "unit/sync/log_rig.h"

#include "common/base/assertions.h"

#include <endian.h>
#include <memlane.h>
#include <stdlib.h>
#include <zlib.h>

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
	.index = 1,
	.qualified_table = "app.users",
	.key_texts = {1, {"name:${name}"}},
};

static struct rule types = {
	.name = "rule types",
	.index = 2,
	.qualified_table = "app.types",
	.key_texts = {1, {"types:${id}"}},
	.action = ACTION_UPDATE,
	.value_text = "${y}|${tiny}|${big}|${price}|${c:json}|${bin:json}|${body:json}|${e}|${d}|${"
		      "dt}|${ts}",
	.version_name = "id",
};

static struct sync_settings settings = {.database.has_directives = true,
					.rules = {&users, &names, &types}};

const struct sync_settings *log_rig_settings(enum source_kind source) {
	for (; settings.rules[settings.rule_count] != NULL; settings.rule_count++)
		ASSERT(rule_compile(settings.rules[settings.rule_count], &(struct error){""}) == 0);
	settings.source = source;
	return &settings;
}

void log_rig_check_changes(const struct collector *collector) {
	struct span changes = buffer_span(&collector->changes);
	for (struct change change; change_unpack(&changes, &change);) {
		ASSERT(memlane_key_is_valid(change.key.data, change.key.length));
		ASSERT((change.version > 0) ==
		       (change.kind == CHANGE_SET || change.kind == CHANGE_TOMBSTONE));
	}
}

void log_rig_open(struct log_rig *rig, enum source_kind source) {
	*rig = (struct log_rig){0};
	event_parser_init(&rig->parser, log_rig_settings(source), &rig->counters);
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
	while (outcome >= 0 && rig->parser.in_payload) {
		int next = event_parse_next(&rig->parser, &rig->error);
		outcome = next != EVENT_TAKEN ? next : outcome;
	}
	free(copy);
	return outcome;
}

int log_rig_parse(struct log_rig *rig, struct span event) {
	return parse_copy(rig, event, 0);
}

int log_rig_parse_with_checksum(struct log_rig *rig, struct span event) {
	return parse_copy(rig, event, rig->parser.has_checksums ? CHECKSUM_BYTES : 0);
}
