// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A binary log. Each event gets a right checksum, so that changes to its bytes reach the parser.

#include "common/base/assertions.h"
#include "common/base/span.h"
#include "unit/sync/log_rig.h"

#include <errno.h>
#include <memlane.h>

// Events are separated by this, and not by lengths, so that the fuzzer can insert and erase bytes.
#define SEPARATOR SPAN("<event>")

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Whatever the log holds, no key may be one that could inject a command.
static void check_changes(struct span changes) {
	for (struct change change; change_unpack(&changes, &change);) {
		ASSERT(memlane_key_is_valid(change.key.data, change.key.length));
		ASSERT((change.version > 0) ==
		       (change.kind == CHANGE_SET || change.kind == CHANGE_TOMBSTONE));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	struct log_rig rig;
	log_rig_open(&rig);
	struct collector *collector = &rig.parser.transaction.collector;
	collector->key_warnings.quiet_until_ms = collector->version_warnings.quiet_until_ms =
		UINT64_MAX;
	int outcome = 0;
	for (struct span rest = {(const char *)data, size}; rest.length > 0 && outcome >= 0;) {
		outcome = log_rig_parse_with_checksum(&rig, span_take_until(&rest, SEPARATOR));
		ASSERT(outcome >= 0 || outcome == -ESTALE);
		check_changes(buffer_span(&collector->changes));
	}
	event_parser_free(&rig.parser);
	return 0;
}
