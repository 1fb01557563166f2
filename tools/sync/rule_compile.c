// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What makes a rule valid.

#include "sync/rule.h"

#include <errno.h>
#include <inttypes.h>

#define DEFAULT_TOMBSTONE_TTL_S 86400

static int split_table(struct rule *rule, struct error *error) {
	const char *text = rule->qualified_table;
	const char *dot = strchr(text, '.');
	if (dot == NULL || dot == text || dot[1] == '\0' || strchr(text, '`') != NULL)
		return error_set(error, -EINVAL,
				 "table takes DATABASE.TABLE without backquotes, not '%s'", text);
	rule->schema = (struct span){text, (size_t)(dot - text)};
	rule->table = span_of(dot + 1);
	return 0;
}

static int compile_key(struct rule *rule, size_t index, struct error *error) {
	const char *text = rule->key_texts.values[index];
	struct template *key = &rule->keys[index];
	if (template_compile(key, text, &rule->columns, error) < 0)
		return -EINVAL;
	bool has_column = false;
	for (const struct template_part *part = key->parts; part < key->parts + key->part_count;
	     part++) {
		has_column |= part->column >= 0;
		if (part->as_json || (part->literal.length > 0 && !key_is_legal(part->literal)))
			return error_set(error, -EINVAL,
					 "the key '%s' has a space, a control byte or :json, or is "
					 "too long; give each key on a line of its own",
					 text);
	}
	// A fixed key, such as that of a count, can be invalidated. Braces there are a slip.
	if (!has_column && (rule->action == ACTION_UPDATE || strchr(text, '{') != NULL))
		return error_set(error, -EINVAL, "the key '%s' names no column; write ${COLUMN}",
				 text);
	return 0;
}

static int check_lifetimes(struct rule *rule, struct error *error) {
	uint64_t period_s = rule->bootstrap_period_s;
	if (rule->tombstone_ttl_s == 0)
		rule->tombstone_ttl_s = MAX(rule->ttl_s, MAX(period_s, DEFAULT_TOMBSTONE_TTL_S));
	if (rule->ttl_s != 0 && rule->ttl_s <= period_s)
		return error_set(error, -EINVAL,
				 "rows would expire between scans; make ttl (%" PRIu64
				 " s) longer than bootstrap-period (%" PRIu64 " s)",
				 rule->ttl_s, period_s);
	if (rule->tombstone_ttl_s < period_s)
		return error_set(error, -EINVAL,
				 "a tombstone must outlive a scan; make tombstone-ttl (%" PRIu64
				 " s) at least bootstrap-period (%" PRIu64 " s)",
				 rule->tombstone_ttl_s, period_s);
	return 0;
}

static int compile_update(struct rule *rule, struct error *error) {
	if (rule->value_text == NULL || rule->version_name == NULL)
		return error_set(error, -EINVAL,
				 "action = update needs value = TEMPLATE and version = COLUMN");
	rule->version_column = column_set_add(&rule->columns, span_of(rule->version_name), error);
	if (rule->version_column < 0 ||
	    template_compile(&rule->value, rule->value_text, &rule->columns, error) < 0)
		return -EINVAL;
	return check_lifetimes(rule, error);
}

int rule_compile(struct rule *rule, struct error *error) {
	rule->bootstrap |= rule->bootstrap_period_s != 0;
	if (rule->qualified_table != NULL && split_table(rule, error) < 0)
		return -EINVAL;
	if (rule->key_texts.count == 0 || rule->key_texts.count > RULE_KEY_LIMIT)
		return error_set(error, -EINVAL, "a rule needs 1 to %d lines of key = TEMPLATE",
				 RULE_KEY_LIMIT);
	for (size_t i = 0; i < rule->key_texts.count; i++)
		if (compile_key(rule, i, error) < 0)
			return -EINVAL;
	if (rule->action == ACTION_UPDATE)
		return compile_update(rule, error);
	if (rule->bootstrap || rule->value_text != NULL || rule->version_name != NULL ||
	    rule->ttl_s != 0 || rule->tombstone_ttl_s != 0 || rule->flags != 0)
		return error_set(
			error, -EINVAL,
			"value, version, flags, the TTLs and bootstrap need action = update");
	return 0;
}
