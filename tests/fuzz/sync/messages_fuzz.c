// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The same bytes as messages of pgoutput, and as the key and the value of one of Debezium's
// records.

#include "common/base/assertions.h"
#include "sync/kafka/debezium.h"
#include "sync/postgresql/pgoutput.h"
#include "unit/sync/log_rig.h"

#include <errno.h>

#define SEPARATOR SPAN("<event>")

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	struct sync_counters counters = {0};
	struct pgoutput parser;
	struct collector *collector = &parser.collector;
	pgoutput_init(&parser, log_rig_settings(SOURCE_POSTGRESQL), &counters);
	collector->key_warnings.quiet_until_ms = collector->version_warnings.quiet_until_ms =
		UINT64_MAX;
	struct span input = {(const char *)data, size}, rest = input;
	for (int outcome = 0; rest.length > 0 && outcome >= 0;) {
		outcome = pgoutput_parse(&parser, span_take_until(&rest, SEPARATOR),
					 &(struct error){""});
		ASSERT(outcome >= 0 || outcome == -ESTALE);
		log_rig_check_changes(collector);
	}
	struct span key = span_take_until(&input, SEPARATOR);
	debezium_collect(parser.settings, key, input, collector);
	log_rig_check_changes(collector);
	pgoutput_free(&parser);
	return 0;
}
