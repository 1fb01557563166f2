// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/rule.h"

#include "common/store/bounds.h"

#define HARVEST_LIMIT_BYTES GIBIBYTE
// Longer than any legal key, so that one which is too long is seen to be.
#define KEY_ROOM_BYTES (2 * KEY_LIMIT_BYTES)

struct harvest harvest_start(struct sync_counters *counters) {
	return (struct harvest){
		.changes = buffer_growing(HARVEST_LIMIT_BYTES),
		.value = buffer_growing(HARVEST_LIMIT_BYTES / 4),
		.counters = counters,
	};
}

void harvest_free(struct harvest *harvest) {
	buffer_free(&harvest->changes);
	buffer_free(&harvest->value);
}

static void report_key(struct harvest *harvest, const char *origin, struct span key) {
	harvest->counters->illegal_keys_total++;
	if (log_limit_allows(&harvest->key_warnings))
		log_warning("%s: left out the key '%.*s': a key is 1 to %d bytes, with no space or "
			    "control byte",
			    origin, (int)MIN(key.length, 80), key.data, KEY_LIMIT_BYTES);
}

void harvest_add(struct harvest *harvest, const char *origin, struct change change) {
	change.read_ms = harvest->read_ms;
	if (key_is_legal(change.key))
		change_pack(&harvest->changes, &change);
	else
		report_key(harvest, origin, change.key);
}

static void report_version(struct harvest *harvest, const struct rule *rule, struct span key,
			   const char *fault) {
	harvest->counters->bad_versions_total++;
	if (log_limit_allows(&harvest->version_warnings))
		log_warning("%s: the version of '%.*s' %s; give every write a higher one",
			    rule->name, SPAN_FORMAT(key), fault);
}

// The key has no `data` if the row has no such key, or if it is far too long.
static struct span make_key(const struct rule *rule, size_t index, const struct span *row,
			    struct buffer key, struct harvest *harvest) {
	if (row == NULL ||
	    !template_append_key(&rule->keys[index], row, rule->escape == ESCAPE_PERCENT, &key))
		return (struct span){0};
	if (key.overflowed)
		report_key(harvest, rule->name, buffer_span(&key));
	return key.overflowed ? (struct span){0} : buffer_span(&key);
}

static bool read_version(const struct rule *rule, const struct span *row, uint64_t *version) {
	return span_to_unsigned(row[rule->version_column], version) && *version > 0;
}

// Whatever cannot be done as `kind` becomes a delete.
static struct change make_change(const struct rule *rule, enum change_kind kind, struct span key,
				 const struct span *row, struct harvest *harvest) {
	struct change change = {.kind = kind, .key = key, .flags = (uint32_t)rule->flags};
	if (rule->action == ACTION_INVALIDATE)
		return change_as_delete(&change);
	if (!read_version(rule, row, &change.version)) {
		report_version(harvest, rule, key,
			       "is not a number above 0, so the key is deleted");
		return change_as_delete(&change);
	}
	change.ttl_s = (uint32_t)(kind == CHANGE_TOMBSTONE ? rule->tombstone_ttl_s : rule->ttl_s);
	if (kind == CHANGE_TOMBSTONE)
		return change;
	buffer_truncate(&harvest->value, 0);
	template_append_value(&rule->value, row, &harvest->value);
	change.value = buffer_span(&harvest->value);
	return harvest->value.overflowed ? change_as_delete(&change) : change;
}

// A cache would refuse a lower version, and keep the old value.
static struct change check_rise(const struct rule *rule, struct change set,
				const struct span *before, struct harvest *harvest) {
	uint64_t previous;
	if (set.kind != CHANGE_SET || !read_version(rule, before, &previous) ||
	    set.version >= previous)
		return set;
	report_version(harvest, rule, set.key, "fell, so the key is deleted");
	return change_as_delete(&set);
}

void rule_apply(const struct rule *rule, const struct span *before, const struct span *after,
		struct harvest *harvest) {
	for (size_t i = 0; i < rule->key_texts.count; i++) {
		char room[2][KEY_ROOM_BYTES];
		struct span old =
			make_key(rule, i, before, buffer_fixed(room[0], KEY_ROOM_BYTES), harvest);
		struct span new =
			make_key(rule, i, after, buffer_fixed(room[1], KEY_ROOM_BYTES), harvest);
		bool stays = old.data != NULL && new.data != NULL &&span_equal(old, new);
		if (old.data != NULL && !stays)
			harvest_add(harvest, rule->name,
				    make_change(rule, CHANGE_TOMBSTONE, old, before, harvest));
		if (new.data == NULL)
			continue;
		struct change set = make_change(rule, CHANGE_SET, new, after, harvest);
		harvest_add(harvest, rule->name,
			    stays ? check_rise(rule, set, before, harvest) : set);
	}
}

void rule_apply_scanned(const struct rule *rule, const struct span *row, struct harvest *harvest) {
	for (size_t i = 0; i < rule->key_texts.count; i++) {
		char room[KEY_ROOM_BYTES];
		struct span key = make_key(rule, i, row, buffer_fixed(room, sizeof(room)), harvest);
		if (key.data == NULL)
			continue;
		struct change set = make_change(rule, CHANGE_SCANNED, key, row, harvest);
		if (set.kind == CHANGE_SCANNED)
			harvest_add(harvest, rule->name, set);
	}
}
