// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/control_settings.h"

#include "common/base/log.h"
#include "common/config/last_good.h"
#include "common/config/pool_config.h"
#include "common/net/host_port.h"
#include "common/net/network.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// memcached's -n leaves the item's header out.
#define ITEM_OVERHEAD_BYTES 24
#define SMALLEST_CHUNK_BYTES 64
// Full of the smallest items, a store of this size is rebuilt in about a tenth of a second.
#define REBUILD_FIRST_LIMIT_BYTES (64 * MEBIBYTE)
#define PORT_NOT_GIVEN UINT64_MAX
#define COLD_AFTER_LIMIT_S (365ULL * DAY_S)
// A client that replays its deletes keeps them in memory, and may not outlive a longer outage.
#define AUTO_COLD_AFTER_S 60

enum option_change {
	RESTART,
	RELOAD,
	FLAG_ONLY,
};

#define ROW(name, letter, type, field, change, ...) \
	{name, letter, OPTION_##type, offsetof(struct control_settings, field), __VA_ARGS__},
#define ROW_WITHOUT_FIELD(name, letter, type, argument, reason) \
	{name, letter, OPTION_##type, 0, argument, .help = (reason)},
static const struct option_row rows[] = {CONTROL_OPTIONS(ROW, ROW, ROW_WITHOUT_FIELD)};

#define CHANGE(name, letter, type, field, change, ...) change,
#define CHANGE_WITHOUT_FIELD(...) RESTART,
static const enum option_change changes[] = {CONTROL_OPTIONS(CHANGE, CHANGE, CHANGE_WITHOUT_FIELD)};

const struct option_table control_options = {
	.command = "memlane-control",
	.summary = "Serves memcached's protocols from kernel sockets, as the store's one writer.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static const struct option_row cold_after_seconds = {"cold-after", .type = OPTION_SECONDS,
						     .argument = "auto, or SECONDS",
						     .maximum = COLD_AFTER_LIMIT_S};

bool control_option_is_reloadable(const struct option_row *row) {
	return changes[row - rows] == RELOAD;
}

static bool is_flag_only(const char *key) {
	const struct option_row *row = option_find(&control_options, key);
	return row != NULL && changes[row - rows] == FLAG_ONLY;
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
	if (strcmp(entry->section, "dataplane") == 0) {
		settings->has_dataplane_section = true;
		// The control plane skips this section. An auth-file added at the end of the file
		// would then leave it open.
		if (option_find(&control_options, entry->key) != NULL)
			return config_refuse(config, entry->line, error,
					     "%s is not a key of [dataplane]; move it to [memlane]",
					     entry->key);
		return supervisor ? config_assign(config, entry, supervisor->table,
						  supervisor->settings, error)
				  : 0;
	}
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

static void locate_file(struct control_settings *settings) {
	char *location = settings->config_location;
	const char *path = settings->config_path;
	if (path[0] == '/' || getcwd(location, sizeof(settings->config_location)) == NULL)
		location[0] = '\0';
	size_t length = strlen(location);
	snprintf(location + length, sizeof(settings->config_location) - length, "%s%s",
		 length > 0 ? "/" : "", path);
}

static int apply_file(struct control_settings *settings,
		      const struct supervisor_options *supervisor, struct error *error) {
	const struct command_line *line = &settings->line;
	for (size_t i = 0; i < line->count; i++)
		if (line->given[i].row == option_find(&control_options, "config"))
			settings->config_path = line->given[i].text;
	if (settings->config_path == NULL)
		return 0;
	bool again = settings->config_location[0] != '\0';
	if (!again)
		locate_file(settings);
	const char *path = again ? settings->config_location : settings->config_path;
	char copy[32];
	snprintf(copy, sizeof(copy), "/proc/self/fd/%d", last_good_in_use());
	int status = config_load(&settings->config, last_good_in_use() >= 0 ? copy : path, error);
	settings->config.path = path;
	for (const struct config_entry *entry = settings->config.entries; entry && status == 0;
	     entry = entry->next)
		status = apply_entry(settings, supervisor, entry, error);
	return status;
}

// The ACL reads the list again. This is so that --check-config finds a mistake in it.
static int check_allow_list(const struct control_settings *settings, struct error *error) {
	const struct option_list *allow = &settings->udp.allow;
	struct network_list networks = {0};
	for (size_t i = 0; i < allow->count; i++)
		if (network_list_parse(&networks, allow->values[i], error) < 0)
			return config_blame_value(&settings->config, allow->values[i], error);
	return 0;
}

static int derive_placement(struct control_settings *settings, struct error *error) {
	const char *text = settings->store_node;
	uint64_t node;
	if (text == NULL)
		return 0;
	if (strcasecmp(text, "interleave") == 0) {
		settings->cache.placement.kind = PLACEMENT_INTERLEAVE;
	} else if (span_to_unsigned(span_of(text), &node) && node <= UINT16_MAX) {
		settings->cache.placement =
			(struct store_placement){PLACEMENT_NODE, (unsigned)node};
	} else {
		error_describe(error,
			       "--store-node takes a node's number or 'interleave', not '%s'",
			       text);
		return config_blame_value(&settings->config, text, error);
	}
	return 0;
}

static int derive_outage_rules(struct control_settings *settings, struct error *error) {
	struct cache_settings *cache = &settings->cache;
	const char *text = settings->cold_after;
	cache->discard_unusable |= settings->temporary_store;
	cache->cold_after_lost_delete =
		text != NULL ? strcasecmp(text, "auto") == 0 : settings->temporary_store;
	if (cache->cold_after_lost_delete)
		cache->cold_after_s = AUTO_COLD_AFTER_S;
	else if (text != NULL &&
		 option_assign(&cold_after_seconds, &cache->cold_after_s, text, error) < 0)
		return config_blame_value(&settings->config, text, error);
	return 0;
}

static int check_store_path(const struct control_settings *settings, struct error *error) {
	const char *path = settings->cache.store_path;
	if (path == NULL)
		return 0;
	const char *name = basename(path);
	if (name[0] != '\0' && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
		return 0;
	error_describe(error,
		       "--store takes the name of a file, such as /dev/shm/memlane, not '%s'",
		       path);
	return config_blame_value(&settings->config, path, error);
}

static int check_delimiter(const struct control_settings *settings, struct error *error) {
	const char *text = settings->prefix_delimiter;
	if (text == NULL || strlen(text) == 1)
		return 0;
	error_describe(error, "--prefix-delimiter takes one character, not '%s'", text);
	return config_blame_value(&settings->config, text, error);
}

static int derive_socket_settings(struct control_settings *settings, struct error *error) {
	if (settings->serving.tcp_port == PORT_NOT_GIVEN)
		settings->serving.tcp_port =
			settings->udp_port != 0 ? settings->udp_port : MEMCACHED_PORT;
	int status = serving_fit_buffer_limit(&settings->serving, settings->cache.value_limit_bytes,
					      settings->cache.size_bytes / 8, error);
	if (status == 0)
		status = check_allow_list(settings, error);
	if (status == 0)
		status = serving_check_security(&settings->serving, error);
	if (status == 0 && serving_check_metrics(&settings->serving, error) < 0)
		return config_blame_value(&settings->config, settings->serving.metrics, error);
	return status;
}

static int derive_cache_settings(struct control_settings *settings, struct error *error) {
	struct cache_settings *cache = &settings->cache;
	cache->rebuild_first_limit_bytes = REBUILD_FIRST_LIMIT_BYTES;
	cache->smallest_chunk_bytes =
		MAX(ITEM_OVERHEAD_BYTES + settings->smallest_payload_bytes, SMALLEST_CHUNK_BYTES);
	if (cache->growth_factor <= 1)
		return error_set(error, -EINVAL, "--slab-growth-factor must be above 1; try 1.07");
	if (cache->value_limit_bytes > cache->size_bytes / 2)
		return error_set(error, -EINVAL,
				 "--max-item-size can be half of --memory-limit at most; give -m "
				 "%llu or more",
				 howmany(2 * cache->value_limit_bytes, MEBIBYTE));
	int status = check_store_path(settings, error);
	if (status == 0)
		status = check_delimiter(settings, error);
	if (status == 0)
		status = derive_outage_rules(settings, error);
	if (status == 0)
		status = derive_placement(settings, error);
	return status < 0 ? status : pool_config_read(&settings->config, cache, error);
}

// memcached takes sizes that a store cannot have. They become the nearest that it can.
static void fit_sizes(struct cache_settings *cache, bool warn) {
	cache->size_bytes -= cache->size_bytes % MEBIBYTE;
	if (warn && cache->value_limit_bytes > VALUE_LIMIT_BYTES)
		log_warning(
			"--max-item-size is capped at %llum, the largest value that a store holds",
			VALUE_LIMIT_BYTES / MEBIBYTE);
	cache->value_limit_bytes = MIN(cache->value_limit_bytes, VALUE_LIMIT_BYTES);
}

static int apply_all(struct control_settings *settings, const struct supervisor_options *supervisor,
		     bool warn, struct error *error) {
	settings->serving.tcp_port = PORT_NOT_GIVEN;
	options_set_defaults(&control_options, settings);
	int status = apply_file(settings, supervisor, error);
	if (status == 0 && supervisor != NULL)
		status = options_apply(&settings->line, supervisor->table, supervisor->settings,
				       error);
	if (status == 0)
		status = options_apply(&settings->line, &control_options, settings, error);
	if (status == 0)
		status = serving_apply_extended(&settings->serving, &control_options, settings,
						warn, error);
	if (status < 0)
		return status;
	fit_sizes(&settings->cache, warn);
	// A data plane learns this from the store, since it may not have been given the same flags.
	settings->udp.needs_allow_list =
		supervisor == NULL && security_is_on(&settings->serving.security);
	status = derive_socket_settings(settings, error);
	return status < 0 ? status : derive_cache_settings(settings, error);
}

int control_settings_load(struct control_settings *settings,
			  const struct supervisor_options *supervisor, int argc, char **argv,
			  struct error *error) {
	*settings = (struct control_settings){0};
	const struct option_table *tables[] = {supervisor ? supervisor->table : NULL,
					       &control_options, NULL};
	int status =
		options_scan(supervisor ? tables : tables + 1, argc, argv, &settings->line, error);
	// A supervisor leaves the warnings to the control plane that it starts.
	return status < 0 ? status : apply_all(settings, supervisor, supervisor == NULL, error);
}

int control_settings_reload(struct control_settings *fresh, const struct control_settings *running,
			    const struct supervisor_options *supervisor, struct error *error) {
	*fresh = (struct control_settings){.line = running->line};
	memcpy(fresh->config_location, running->config_location, sizeof(fresh->config_location));
	int status = apply_all(fresh, supervisor, false, error);
	// TLS and passwords stay as they are until a restart, whatever the file now says.
	fresh->udp.needs_allow_list = running->udp.needs_allow_list;
	return status;
}

void control_settings_free(struct control_settings *settings) {
	config_free(&settings->config);
}

// The options of -o and --temporary-store show in the keys that they set.
void control_settings_print(const struct control_settings *settings, FILE *stream) {
	struct control_settings shown = *settings;
	if (serving_listens_by_default(&settings->serving))
		shown.serving.listen = (struct option_list){1, {DEFAULT_LISTEN}};
	struct option_number seconds =
		option_format_number(&cold_after_seconds, settings->cache.cold_after_s);
	shown.cold_after = settings->cache.cold_after_lost_delete ? "auto" : seconds.text;
	fputs("[memlane]\n", stream);
	for (const struct option_row *row = control_options.rows;
	     row < control_options.rows + control_options.row_count; row++)
		if (!is_flag_only(row->name) && strcmp(row->name, "extended") != 0)
			config_print_row(stream, row, &shown);
	pool_config_print(&settings->cache.plan, stream);
	if (settings->has_dataplane_section)
		fputs("\n[dataplane]\n# As the file has it. memlane-dataplane --check-config "
		      "checks it.\n",
		      stream);
	for (const struct config_entry *entry = settings->config.entries; entry;
	     entry = entry->next)
		if (strcmp(entry->section, "dataplane") == 0)
			config_print_text(stream, entry->key, span_of(entry->value));
}

static bool list_has_word(const struct option_list *list, const char *word) {
	for (size_t i = 0; i < list->count; i++) {
		struct span next;
		for (const char *rest = list->values[i]; listen_take_address(&rest, &next);) {
			listen_take_prefix(&next);
			if (span_equal(next, span_of(word)))
				return true;
		}
	}
	return false;
}

bool control_settings_listen_at(const struct control_settings *settings,
				const struct in6_addr *address) {
	const struct option_list *listen = &settings->serving.listen;
	return list_has_word(listen, address_format(address).text) ||
	       list_has_word(listen, address_is_ipv4(address) ? "0.0.0.0" : "::") ||
	       list_has_word(listen, "*");
}

int control_settings_forward(const struct control_settings *settings, char **words) {
	int count = 0;
	for (size_t i = 0; i < settings->line.count; i++) {
		const struct given_option *given = &settings->line.given[i];
		if (given->table != &control_options || given->row->type == OPTION_IGNORED)
			continue;
		const char *equals =
			given->row->argument != NULL || given->text[0] != '\0' ? "=" : "";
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
