// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/settings.h"

#include "server/extended.h"
#include "server/pool_config.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// memcached's -n leaves the item's header out.
#define ITEM_OVERHEAD_BYTES 24
#define SMALLEST_CHUNK_BYTES 64

static bool is_flag_only(const char *key) {
	return strcmp(key, "config") == 0 || strcmp(key, "check-config") == 0 ||
	       strcmp(key, "version") == 0;
}

static int apply_entry(struct control_settings *settings,
		       const struct supervisor_options *supervisor,
		       const struct config_entry *entry, struct error *error) {
	const struct config *config = &settings->config;
	if (strcmp(entry->section, "memlane") == 0 && is_flag_only(entry->key))
		return config_refuse(config, entry->line, error,
				     "%s works only as a flag; remove the line", entry->key);
	if (strcmp(entry->section, "memlane") == 0)
		return config_assign(config, entry, &control_options, settings, error);
	if (strcmp(entry->section, "dataplane") == 0)
		return supervisor ? config_assign(config, entry, supervisor->table,
						  supervisor->settings, error)
				  : 0;
	if (pool_config_name(entry) != NULL)
		return 0;
	if (entry->section_line == 0)
		return config_refuse(config, entry->line, error,
				     "%s is in no section; put [memlane] above it", entry->key);
	return config_refuse(
		config, entry->section_line, error,
		"[%s] is not a section; they are [memlane], [dataplane] and [pool NAME]",
		entry->section);
}

static int apply_file(struct control_settings *settings,
		      const struct supervisor_options *supervisor, struct error *error) {
	const struct command_line *line = &settings->line;
	for (size_t i = 0; i < line->count; i++)
		if (line->given[i].row == option_find(&control_options, "config"))
			settings->config_path = line->given[i].text;
	if (settings->config_path == NULL)
		return 0;
	int status = config_load(&settings->config, settings->config_path, error);
	for (const struct config_entry *entry = settings->config.entries; entry && status == 0;
	     entry = entry->next)
		status = apply_entry(settings, supervisor, entry, error);
	return status;
}

static int derive_cache_settings(struct control_settings *settings, struct error *error) {
	struct cache_settings *cache = &settings->cache;
	cache->recovery_threads = settings->threads;
	cache->smallest_chunk_bytes =
		MAX(ITEM_OVERHEAD_BYTES + settings->smallest_payload_bytes, SMALLEST_CHUNK_BYTES);
	if (cache->size_bytes % MEBIBYTE != 0)
		return error_set(error, -EINVAL, "--memory-limit takes a whole number of MiB");
	if (cache->growth_factor <= 1)
		return error_set(error, -EINVAL, "--slab-growth-factor must be above 1; try 1.07");
	if (cache->value_limit_bytes > cache->size_bytes / 2)
		return error_set(error, -EINVAL,
				 "--max-item-size can be half of --memory-limit at most; give -m "
				 "%llu or more",
				 howmany(2 * cache->value_limit_bytes, MEBIBYTE));
	return pool_config_read(&settings->config, cache, error);
}

int control_settings_load(struct control_settings *settings,
			  const struct supervisor_options *supervisor, int argc, char **argv,
			  struct error *error) {
	*settings = (struct control_settings){0};
	options_set_defaults(&control_options, settings);
	const struct option_table *tables[] = {supervisor ? supervisor->table : NULL,
					       &control_options, NULL};
	int status =
		options_scan(supervisor ? tables : tables + 1, argc, argv, &settings->line, error);
	if (status >= 0)
		status = apply_file(settings, supervisor, error);
	if (status == 0 && supervisor != NULL)
		status = options_apply(&settings->line, supervisor->table, supervisor->settings,
				       error);
	if (status == 0)
		status = options_apply(&settings->line, &control_options, settings, error);
	// A supervisor leaves the warnings to the control plane that it starts.
	if (status == 0)
		status = extended_options_apply(settings, supervisor == NULL, error);
	return status < 0 ? status : derive_cache_settings(settings, error);
}

void control_settings_free(struct control_settings *settings) {
	config_free(&settings->config);
}

int control_settings_forward(const struct control_settings *settings, char **words) {
	int count = 0;
	for (size_t i = 0; i < settings->line.count; i++) {
		const struct given_option *given = &settings->line.given[i];
		if (given->table != &control_options || given->row->type == OPTION_IGNORED)
			continue;
		const char *equals = given->row->argument != NULL ? "=" : "";
		if (asprintf(&words[count], "--%s%s%s", given->row->name, equals, given->text) <
		    0) {
			while (count > 0)
				free(words[--count]);
			return -ENOMEM;
		}
		count++;
	}
	return count;
}
