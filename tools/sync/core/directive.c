// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/core/directive.h"

#include <ctype.h>
#include <memlane.h>

#define ORIGIN "a comment or message"

struct span directive_take_word(struct span *directive) {
	struct span rest = *directive;
	while (rest.length > 0 && isspace((unsigned char)rest.data[0]))
		rest = span_skip(rest, 1);
	size_t length = 0;
	while (length < rest.length && !isspace((unsigned char)rest.data[length]))
		length++;
	*directive = span_skip(rest, length);
	return (struct span){rest.data, length};
}

// A remote marker says that this region's replica may not have a write yet. Only a commit that
// reached this server by replication shows that it has, so a local one leaves the marker.
void directive_collect(struct collector *collector, struct span verb, struct span keys,
		       bool was_replicated) {
	bool has_markers = span_equal_caseless(verb, SPAN("marked"));
	if (!has_markers && !span_equal_caseless(verb, SPAN("delete"))) {
		collector->counters->illegal_keys_total++;
		if (log_limit_allows(&collector->key_warnings))
			log_warning(ORIGIN " says memlane:%.*s; expected delete or marked",
				    (int)MIN(verb.length, 40), verb.data);
		return;
	}
	for (struct span key; (key = directive_take_word(&keys)).length > 0;) {
		collector_add(collector, ORIGIN,
			      (struct change){.kind = CHANGE_DELETE, .key = key});
		if (has_markers && was_replicated && memlane_key_is_valid(key.data, key.length))
			collector_add(collector, ORIGIN,
				      (struct change){.kind = CHANGE_UNMARK, .key = key});
	}
}
