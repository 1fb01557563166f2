// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The first half of this file checks and compiles a rule, once. The second applies it to a row.

#include "sync/core/rule.h"

#include "common/base/span.h"

#include <errno.h>
#include <inttypes.h>
#include <memlane.h>

#define DEFAULT_TOMBSTONE_TTL_S 86400
#define KEY_STORAGE_BYTES (2 * MEMLANE_KEY_LIMIT_BYTES)

int rule_find_column(const struct rule *rule, struct span name) {
	for (size_t i = 0; i < rule->column_count; i++)
		if (span_equal_caseless(rule->columns[i], name))
			return (int)i;
	return -1;
}

static int use_column(struct rule *rule, struct span name, struct error *error) {
	int index = rule_find_column(rule, name);
	if (index >= 0)
		return index;
	if (rule->column_count == RULE_COLUMN_LIMIT)
		return error_set(error, -E2BIG, "a rule can name %d columns at most",
				 RULE_COLUMN_LIMIT);
	rule->columns[rule->column_count] = name;
	return (int)rule->column_count++;
}

// Reads ${NAME} or ${NAME:json}, and returns its length.
static int compile_column(struct template_part *part, const char *text, struct rule *rule,
			  struct error *error) {
	struct span name = {text + 2, text[1] == '{' ? strcspn(text + 2, ":}") : 0};
	const char *rest = name.length > 0 ? name.data + name.length : "";
	part->as_json = strncasecmp(rest, ":json}", 6) == 0;
	if (*rest != '}' && !part->as_json)
		return error_set(error, -EINVAL,
				 "expected ${COLUMN}, ${COLUMN:json} or $$ at '%.40s'", text);
	part->column = use_column(rule, name, error);
	return part->column < 0 ? part->column : (int)(strchr(rest, '}') + 1 - text);
}

static int compile_template(struct template *template, const char *text, struct rule *rule,
			    struct error *error) {
	for (template->part_count = 0; *text != '\0';) {
		if (template->part_count == TEMPLATE_PART_LIMIT)
			return error_set(error, -E2BIG, "a template can have %d parts at most",
					 TEMPLATE_PART_LIMIT);
		struct template_part *part = &template->parts[template->part_count++];
		*part = (struct template_part){.literal = {text, strcspn(text, "$")}, .column = -1};
		text += part->literal.length;
		if (strncmp(text, "$$", 2) == 0) {
			part->literal.length++;
			text += 2;
		} else if (*text == '$') {
			int length = compile_column(part, text, rule, error);
			if (length < 0)
				return length;
			text += length;
		}
	}
	return 0;
}

static int split_table(struct rule *rule, struct error *error) {
	const char *text = rule->qualified_table;
	const char *dot = strchr(text, '.');
	if (dot == NULL || dot == text || dot[1] == '\0' || strpbrk(text, "`\"") != NULL)
		return error_set(
			error, -EINVAL,
			"table takes DATABASE.TABLE or SCHEMA.TABLE without quotes, not '%s'",
			text);
	rule->schema = (struct span){text, (size_t)(dot - text)};
	rule->table = span_of(dot + 1);
	return 0;
}

static int compile_key(struct rule *rule, size_t index, struct error *error) {
	const char *text = rule->key_texts.values[index];
	struct template *key = &rule->keys[index];
	if (compile_template(key, text, rule, error) < 0)
		return -EINVAL;
	bool has_column = false;
	for (const struct template_part *part = key->parts; part < key->parts + key->part_count;
	     part++) {
		struct span literal = part->literal;
		has_column |= part->column >= 0;
		if (part->as_json ||
		    (literal.length > 0 && !memlane_key_is_valid(literal.data, literal.length)))
			return error_set(error, -EINVAL,
					 "the key '%s' has a space, a control byte or :json, or is "
					 "too long; give each key on a line of its own",
					 text);
	}
	// A key with no column, such as a cached row count, is fine to invalidate. But one with a
	// brace is most likely {id} mistyped for ${id}.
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
	rule->version_column = use_column(rule, span_of(rule->version_name), error);
	if (rule->version_column < 0 ||
	    compile_template(&rule->value, rule->value_text, rule, error) < 0)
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
	rule->key_column_count = rule->column_count;
	if (rule->action == ACTION_UPDATE)
		return compile_update(rule, error);
	if (rule->bootstrap || rule->value_text != NULL || rule->version_name != NULL ||
	    rule->ttl_s != 0 || rule->tombstone_ttl_s != 0 || rule->flags != 0)
		return error_set(
			error, -EINVAL,
			"value, version, flags, the TTLs and bootstrap need action = update");
	return 0;
}

struct span rule_key_prefix(const struct rule *rule, size_t key_index, struct buffer storage) {
	const struct template *key = &rule->keys[key_index];
	for (size_t i = 0; i < key->part_count && !storage.overflowed; i++) {
		buffer_append(&storage, key->parts[i].literal);
		if (key->parts[i].column >= 0)
			break;
	}
	return buffer_span(&storage);
}

static void append_percent_escaped(struct buffer *key, struct span text) {
	for (size_t i = 0; i < text.length && !key->overflowed; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte <= ' ' || byte == 0x7f || byte == '%')
			buffer_append_format(key, "%%%02X", byte);
		else
			buffer_append(key, (struct span){&text.data[i], 1});
	}
}

// Jansson cannot do this, since it refuses a column that is not UTF-8.
static void append_json(struct buffer *value, struct span text) {
	if (text.data == NULL) {
		buffer_append(value, SPAN("null"));
		return;
	}
	buffer_append(value, SPAN("\""));
	for (size_t i = 0; i < text.length; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte == '"' || byte == '\\')
			buffer_append(value, SPAN("\\"));
		if (byte < ' ')
			buffer_append_format(value, "\\u%04x", byte);
		else
			buffer_append(value, (struct span){&text.data[i], 1});
	}
	buffer_append(value, SPAN("\""));
}

// Returns a span without `data` if there is no row, or if a column of the key is NULL. `storage`
// has room for more than any legal key. A key that overflows even that is reported here, since
// the part that fitted could pass for a legal key.
static struct span make_key(const struct rule *rule, const struct template *template,
			    const struct span *row, char *storage, struct collector *collector) {
	struct buffer key = buffer_fixed(storage, KEY_STORAGE_BYTES);
	if (row == NULL)
		return (struct span){0};
	for (size_t i = 0; i < template->part_count; i++) {
		const struct template_part *part = &template->parts[i];
		struct span text = part->column >= 0 ? row[part->column] : SPAN("");
		if (text.data == NULL)
			return text;
		buffer_append(&key, part->literal);
		(rule->escape == ESCAPE_PERCENT ? append_percent_escaped : buffer_append)(&key,
											  text);
	}
	if (key.overflowed)
		collector_reject_key(collector, rule->name, buffer_span(&key));
	return key.overflowed ? (struct span){0} : buffer_span(&key);
}

static void make_value(const struct template *template, const struct span *row,
		       struct buffer *value) {
	buffer_truncate(value, 0);
	for (size_t i = 0; i < template->part_count; i++) {
		const struct template_part *part = &template->parts[i];
		buffer_append(value, part->literal);
		if (part->column >= 0)
			(part->as_json ? append_json : buffer_append)(value, row[part->column]);
	}
}

static bool read_version(const struct rule *rule, const struct span *row, uint64_t *version) {
	return span_to_unsigned(row[rule->version_column], version) && *version > 0;
}

static struct change reject_version(const struct rule *rule, const struct change *change,
				    const char *fault, struct collector *collector) {
	collector->counters->bad_versions_total++;
	if (log_limit_allows(&collector->version_warnings))
		log_warning(
			"%s: the version of '%.*s' %s, so the key is deleted; give every write a "
			"higher one",
			rule->name, SPAN_FORMAT(change->key), fault);
	return change_as_delete(change);
}

// Makes a set or a tombstone, or a plain delete if the rule or the row does not allow that.
// `previous` is the row that had the same key before, or NULL.
static struct change make_change(const struct rule *rule, enum change_kind kind, struct span key,
				 const struct span *row, const struct span *previous,
				 struct collector *collector) {
	struct change change = {.kind = kind, .key = key, .flags = (uint32_t)rule->flags};
	if (rule->action == ACTION_INVALIDATE || collector->makes_deletes)
		return change_as_delete(&change);
	if (!read_version(rule, row, &change.version))
		return reject_version(rule, &change, "is not a number above 0", collector);
	// A server would refuse a set whose version fell, and so keep the old value.
	uint64_t old_version;
	if (previous && read_version(rule, previous, &old_version) && change.version < old_version)
		return reject_version(rule, &change, "fell", collector);
	change.ttl_s = (uint32_t)(kind == CHANGE_TOMBSTONE ? rule->tombstone_ttl_s : rule->ttl_s);
	if (kind == CHANGE_TOMBSTONE)
		return change;
	make_value(&rule->value, row, &collector->value);
	change.value = buffer_span(&collector->value);
	return collector->value.overflowed ? change_as_delete(&change) : change;
}

void rule_apply(const struct rule *rule, const struct span *before, const struct span *after,
		struct collector *collector) {
	for (size_t i = 0; i < rule->key_texts.count; i++) {
		char storage[2][KEY_STORAGE_BYTES];
		struct span old_key = make_key(rule, &rule->keys[i], before, storage[0], collector);
		struct span new_key = make_key(rule, &rule->keys[i], after, storage[1], collector);
		bool is_same = old_key.data && new_key.data && span_equal(old_key, new_key);
		if (old_key.data != NULL && !is_same)
			collector_add(collector, rule->name,
				      make_change(rule, CHANGE_TOMBSTONE, old_key, before, NULL,
						  collector));
		if (new_key.data != NULL)
			collector_add(collector, rule->name,
				      make_change(rule, CHANGE_SET, new_key, after,
						  is_same ? before : NULL, collector));
	}
}
