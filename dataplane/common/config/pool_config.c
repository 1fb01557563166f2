// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/pool_config.h"

#include <errno.h>
#include <stdlib.h>

#define WILDCARD_NAME "wildcard"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
// In the order of enum rule_action.
#define ACTIONS "reject|warn"

// One pool as the file gives it.
struct pool_section {
	const char *name;
	unsigned line;
	const char *prefixes; // of the entry being read
	const char *share;
	struct pool_settings settings;
	size_t prefix_count;
};

#define FIELD(member) .offset = offsetof(struct pool_section, member)

static const struct option_row rows[] = {
	{"prefix", .type = OPTION_TEXT, FIELD(prefixes)},
	{"share", .type = OPTION_TEXT, FIELD(share)},
	{"when-full", .type = OPTION_CHOICE, FIELD(settings.refuse_when_full), "evict|refuse"},
	{"require-ttl", .type = OPTION_FLAG, FIELD(settings.ttl_required)},
	{"require-ttl-action", .type = OPTION_CHOICE, FIELD(settings.ttl_required_action), ACTIONS},
	{"max-ttl", .type = OPTION_SECONDS, FIELD(settings.ttl_limit_s), "SECONDS",
	 .maximum = 3650 * 86400},
	{"max-ttl-action", .type = OPTION_CHOICE, FIELD(settings.ttl_limit_action), ACTIONS},
	{"max-value", .type = OPTION_BYTES, FIELD(settings.value_limit_bytes), "SIZE",
	 .maximum = VALUE_LIMIT_BYTES},
	{"max-value-action", .type = OPTION_CHOICE, FIELD(settings.value_limit_action), ACTIONS},
};
static const struct option_table pool_options = {.rows = rows, .row_count = ARRAY_LENGTH(rows)};
static const struct option_row share_size = {"share", .type = OPTION_BYTES, .argument = "SIZE",
					     .maximum = STORE_LIMIT_BYTES};

struct pool_reader {
	const struct config *config;
	uint64_t store_bytes;
	struct pool_plan *plan;
	struct pool_section sections[POOL_LIMIT];
	struct error *error;
};

#define refuse(reader, line, ...) \
	config_refuse((reader)->config, line, (reader)->error, __VA_ARGS__)

const char *pool_config_name(const struct config_entry *entry) {
	struct span lead = SPAN("pool ");
	if (!span_starts_with(span_of(entry->section), lead))
		return NULL;
	const char *name = entry->section + lead.length;
	return strcmp(name, "*") == 0 ? WILDCARD_NAME : name;
}

// Returns the number of the entry's pool, which its first entry adds to the plan.
static int find_pool(struct pool_reader *reader, const struct config_entry *entry) {
	const char *name = pool_config_name(entry);
	for (size_t pool = 0; pool <= reader->plan->named_count; pool++)
		if (strcmp(reader->sections[pool].name, name) == 0)
			return (int)pool;
	if (strlen(name) >= POOL_NAME_BYTES || name[strspn(name, NAME_CHARACTERS)] != '\0')
		return refuse(reader, entry->section_line,
			      "a pool's name is up to %d letters, digits, '_' and '-', not '%s'",
			      POOL_NAME_BYTES - 1, name);
	if (reader->plan->named_count == POOL_LIMIT - 1)
		return refuse(reader, entry->section_line,
			      "there can be %d named pools at most; let some prefixes share one",
			      POOL_LIMIT - 1);
	size_t pool = ++reader->plan->named_count;
	reader->sections[pool] = (struct pool_section){.name = name, .line = entry->section_line};
	return (int)pool;
}

static int add_prefix(struct pool_reader *reader, unsigned line, int pool, struct span text) {
	struct pool_plan *plan = reader->plan;
	if (text.length > PREFIX_LIMIT_BYTES)
		return refuse(reader, line, "a prefix has %d bytes at most; shorten '%.*s'",
			      PREFIX_LIMIT_BYTES, SPAN_FORMAT(text));
	for (const struct pool_prefix *other = plan->prefixes;
	     other < plan->prefixes + plan->prefix_count; other++)
		if (span_equal(text, (struct span){other->text, other->length}))
			return refuse(
				reader, line,
				"pool %s already has the prefix '%.*s'; remove one of the two",
				reader->sections[other->pool].name, SPAN_FORMAT(text));
	if (plan->prefix_count == PREFIX_LIMIT)
		return refuse(reader, line,
			      "there can be %d prefixes at most; use shorter ones that cover more",
			      PREFIX_LIMIT);
	struct pool_prefix *prefix = &plan->prefixes[plan->prefix_count++];
	*prefix = (struct pool_prefix){.pool = (uint8_t)pool, .length = (uint8_t)text.length};
	memcpy(prefix->text, text.data, text.length);
	reader->sections[pool].prefix_count++;
	return 0;
}

static int add_prefixes(struct pool_reader *reader, unsigned line, int pool, const char *list) {
	static const char separators[] = ", \t";
	int status = 0;
	while (status == 0 && *(list += strspn(list, separators)) != '\0') {
		struct span text = {list, strcspn(list, separators)};
		status = add_prefix(reader, line, pool, text);
		list += text.length;
	}
	return status;
}

// A share is 0 bytes if its text is no good. A bare number could mean three things, so it is not.
static void read_share(struct pool_settings *pool, const char *text, uint64_t store_bytes) {
	char *unit;
	double percent = strtod(text, &unit);
	pool->share_bytes = 0;
	pool->share_percent = 0;
	if (strcmp(unit + strspn(unit, " "), "%") == 0)
		pool->share_percent = percent > 0 && percent <= 100 ? percent : 0;
	else if (*unit != '\0' &&
		 option_assign(&share_size, &pool->share_bytes, text, &(struct error){0}) < 0)
		pool->share_bytes = 0;
	pool->share_bytes = pool_share_bytes(pool, store_bytes);
}

static int set_share(struct pool_reader *reader, unsigned line, struct pool_section *section) {
	read_share(&section->settings, section->share, reader->store_bytes);
	if (section->settings.share_bytes == 0)
		return refuse(
			reader, line,
			"share takes a size such as 16m or a percentage such as 25%%, not '%s'",
			section->share);
	uint64_t total_bytes = 0;
	for (size_t pool = 0; pool < POOL_LIMIT; pool++)
		total_bytes += reader->sections[pool].settings.share_bytes;
	if (total_bytes * 100 > reader->store_bytes * POOL_SHARES_LIMIT_PERCENT)
		return refuse(reader, line,
			      "the shares add up to %.1f%% of the store, and %d%% is the most, as "
			      "the index may need the rest; lower one, or raise memory-limit",
			      100 * (double)total_bytes / (double)reader->store_bytes,
			      POOL_SHARES_LIMIT_PERCENT);
	return 0;
}

static int read_entry(struct pool_reader *reader, const struct config_entry *entry) {
	int pool = find_pool(reader, entry);
	if (pool < 0)
		return pool;
	struct pool_section *section = &reader->sections[pool];
	section->prefixes = section->share = NULL;
	int status = config_assign(reader->config, entry, &pool_options, section, reader->error);
	if (status < 0 || (section->prefixes == NULL && section->share == NULL))
		return status;
	if (pool == POOL_WILDCARD)
		return refuse(reader, entry->line,
			      "the wildcard pool has the keys and the memory that the others "
			      "leave; remove its %s",
			      entry->key);
	return section->share != NULL ? set_share(reader, entry->line, section)
				      : add_prefixes(reader, entry->line, pool, section->prefixes);
}

static int finish_pool(struct pool_reader *reader, size_t pool) {
	const struct pool_section *section = &reader->sections[pool];
	if (pool != POOL_WILDCARD &&
	    (section->prefix_count == 0 || section->settings.share_bytes == 0))
		return refuse(reader, section->line, "pool %s needs a line such as '%s'",
			      section->name,
			      section->prefix_count == 0 ? "prefix = session:" : "share = 10%");
	struct pool_settings *settings = &reader->plan->pools[pool];
	*settings = section->settings;
	snprintf(settings->name, sizeof(settings->name), "%s", section->name);
	return 0;
}

int pool_config_read(const struct config *config, struct cache_settings *settings,
		     struct error *error) {
	struct pool_reader reader = {
		.config = config,
		.store_bytes = settings->size_bytes,
		.plan = &settings->plan,
		.sections[POOL_WILDCARD].name = WILDCARD_NAME,
		.error = error,
	};
	int status = 0;
	for (const struct config_entry *entry = config->entries; entry && status == 0;
	     entry = entry->next)
		if (pool_config_name(entry) != NULL)
			status = read_entry(&reader, entry);
	for (size_t pool = 0; pool <= settings->plan.named_count && status == 0; pool++)
		status = finish_pool(&reader, pool);
	if (status == 0 && settings->plan.strict && settings->plan.named_count == 0)
		return error_set(
			error, -EINVAL,
			"--strict-pools would reject every key; define a [pool NAME] in --config");
	return status;
}

static void print_pool(const struct pool_plan *plan, size_t pool, FILE *stream) {
	const struct pool_settings *settings = &plan->pools[pool];
	fprintf(stream, "\n[pool %s]\n", settings->name);
	for (const struct pool_prefix *prefix = plan->prefixes;
	     prefix < plan->prefixes + plan->prefix_count; prefix++)
		if (prefix->pool == pool)
			config_print_text(stream, "prefix",
					  (struct span){prefix->text, prefix->length});
	if (pool != POOL_WILDCARD)
		config_print_row(stream, &share_size, &settings->share_bytes);
	struct pool_section section = {.settings = *settings};
	for (const struct option_row *row = rows; row < rows + ARRAY_LENGTH(rows); row++)
		if (row->type != OPTION_TEXT)
			config_print_row(stream, row, &section);
}

void pool_config_print(const struct pool_plan *plan, FILE *stream) {
	for (size_t pool = 0; pool <= plan->named_count; pool++)
		print_pool(plan, pool, stream);
}
