// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/core/findings.h"

#include "common/base/log.h"

#include <stdarg.h>
#include <stdio.h>

struct findings findings_make(void) {
	struct findings findings = {.lines = buffer_growing(16 * MEBIBYTE)};
	for (size_t i = 0; i < ARRAY_LENGTH(findings.tables.of); i++)
		findings.tables.of[i] = TABLE_SOUND;
	return findings;
}

void findings_free(struct findings *findings) {
	buffer_free(&findings->lines);
}

void findings_add(struct findings *findings, enum finding_kind kind, size_t rule_index,
		  const char *format, ...) {
	struct error line;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line.text, sizeof(line.text), format, arguments);
	va_end(arguments);
	buffer_append(&findings->lines, (struct span){line.text, strlen(line.text) + 1});
	findings->fault_count += kind != FINDING_ADVICE;
	if (kind == FINDING_HIDES)
		loss_note(&findings->hidden, rule_index, "%s", line.text);
}

void findings_log(const struct findings *findings) {
	for (struct span rest = buffer_span(&findings->lines); rest.length > 0;)
		log_warning("%s", span_take_until(&rest, SPAN("\0")).data);
}
