// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A binary log. Each event gets a right checksum, so that changes to its bytes reach the parser.

#include "common/base/assertions.h"
#include "common/base/span.h"
#include "unit/sync/log_rig.h"

#include <errno.h>

// Events are separated by this, and not by lengths, so that the fuzzer can insert and erase bytes.
#define SEPARATOR SPAN("<event>")

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	struct log_rig rig;
	log_rig_open(&rig, size % 2 == 0 ? SOURCE_MARIADB : SOURCE_MYSQL);
	struct collector *collector = &rig.parser.transaction.collector;
	collector->key_warnings.quiet_until_ms = collector->version_warnings.quiet_until_ms =
		UINT64_MAX;
	int outcome = 0;
	for (struct span rest = {(const char *)data, size}; rest.length > 0 && outcome >= 0;) {
		outcome = log_rig_parse_with_checksum(&rig, span_take_until(&rest, SEPARATOR));
		ASSERT(outcome >= 0 || outcome == -ESTALE);
		log_rig_check_changes(collector);
	}
	event_parser_free(&rig.parser);
	return 0;
}
