// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/plan_memcached.h"

#include "common/net/host_port.h"

#include <errno.h>
#include <stdlib.h>

#define BY_THE_UNIT "memlane's service unit sees to that"
#define BY_THE_CLASSES "it tunes memcached's slabs, and memlane's size classes are finer"

// Flags that memlane has, but that a plan is better without.
static const struct {
	const char *name, *reason;
} unwanted[] = {
	{"daemon", BY_THE_UNIT},
	{"pidfile", BY_THE_UNIT},
	{"user", BY_THE_UNIT},
	{"threads", "chosen for this host, where some cores poll"},
	{"slab-growth-factor", BY_THE_CLASSES},
	{"slab-min-size", BY_THE_CLASSES},
	{"unix-socket", "it would turn the network off; give that socket to memlane-router"},
	{"unix-mask", "there is no Unix socket"},
	{"version", "it is no setting"},
};

// Flags that are printed in another form.
static const char *const translated[] = {"memory-limit", "udp-port", "extended", NULL};

// NULL if the flag is carried over.
static const char *reason_to_drop(const struct option_row *row) {
	for (size_t i = 0; i < ARRAY_LENGTH(unwanted); i++)
		if (strcmp(row->name, unwanted[i].name) == 0)
			return unwanted[i].reason;
	return row->type == OPTION_IGNORED ? row->help : NULL;
}

// A word is kept if it changes a setting. One about TLS is never dropped, since the server would
// then be less guarded than it was.
static int take_extended_word(struct inherited *inherited, const char *word, struct error *error) {
	struct control_settings *trial = calloc(2, sizeof(*trial));
	if (trial == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	struct serving_settings serving = {.extended = {1, {word}}};
	int status = serving_apply_extended(&serving, &control_options, trial, false, error);
	bool is_tls = span_starts_with(span_of(word), SPAN("ssl_"));
	bool has_effect =
		memcmp((const char *)&trial[0], (const char *)&trial[1], sizeof(*trial)) != 0;
	free(trial);
	char name[sizeof(struct option_name) + sizeof("-o ")];
	snprintf(name, sizeof(name), "-o %s", option_name_of(word).text);
	if (status < 0 && (is_tls || status != -ENOTSUP))
		return status;
	if (status < 0)
		memcached_file_drop(&inherited->file, name,
				    strchr(error->text, ':') + strlen(": "));
	else if (!has_effect && !is_tls)
		memcached_file_drop(&inherited->file, name, "it would have no effect");
	else
		buffer_append_format(&inherited->extended, "%s%s",
				     inherited->extended.length > 0 ? "," : "", word);
	return 0;
}

static int take_extended(struct inherited *inherited, const char *text, struct error *error) {
	char *list = strdup(text);
	if (list == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	int status = 0;
	char *rest = list;
	for (char *word; status == 0 && (word = strtok_r(NULL, ", ", &rest)) != NULL;)
		status = take_extended_word(inherited, word, error);
	free(list);
	return status;
}

static int take_flag(struct inherited *inherited, const struct given_option *flag,
		     struct error *error) {
	const char *reason = reason_to_drop(flag->row);
	if (reason == NULL)
		return strcmp(flag->row->name, "extended") == 0
			       ? take_extended(inherited, flag->text, error)
			       : option_assign(flag->row, &inherited->settings, flag->text, error);
	memcached_file_drop(&inherited->file, (char[]){'-', flag->row->letter, '\0'}, reason);
	return 0;
}

int inherited_load(struct inherited *inherited, const char *path, struct error *error) {
	const struct memcached_file *file = &inherited->file;
	inherited->extended = buffer_growing(SIZE_MAX);
	options_set_defaults(&control_options, &inherited->settings);
	int status = memcached_file_read(&inherited->file, path, error);
	for (size_t i = 0; status == 0 && i < file->flags.count; i++)
		if (take_flag(inherited, &file->flags.given[i], error) < 0)
			return memcached_file_blame(file, file->lines[i], error);
	return status;
}

void inherited_free(struct inherited *inherited) {
	memcached_file_free(&inherited->file);
	buffer_free(&inherited->extended);
}

uint64_t inherited_udp_port(const struct inherited *inherited) {
	const struct control_settings *settings = &inherited->settings;
	if (settings->udp_port != 0)
		return settings->udp_port;
	return settings->serving.tcp_port != 0 ? settings->serving.tcp_port : MEMCACHED_PORT;
}

bool inherited_listens_at(const struct inherited *inherited, const struct in6_addr *address) {
	return inherited->settings.serving.listen.count > 0 &&
	       control_settings_listen_at(&inherited->settings, address);
}

static bool is_given(const struct inherited *inherited, const struct option_row *row) {
	for (size_t i = 0; i < inherited->file.flags.count; i++)
		if (inherited->file.flags.given[i].row == row)
			return true;
	return false;
}

static void print_differences(const struct inherited *inherited) {
	if (inherited->settings.serving.listen.count == 0)
		printf("# memcached listened on every address. memlane listens only on those "
		       "above.\n");
	if (security_is_on(&inherited->settings.serving.security))
		printf("# UDP has no TLS or passwords, so it stays off until udp-allow names the "
		       "networks\n"
		       "# that may read without them. The data plane needs that.\n");
	else if (inherited->settings.udp_port == 0)
		printf("# memcached had UDP off. It is on here, since the data plane answers only "
		       "UDP.\n");
}

void inherited_print(const struct inherited *inherited) {
	printf("# Carried over from memcached:\n");
	for (const struct option_row *row = control_options.rows;
	     row < control_options.rows + control_options.row_count; row++)
		if (is_given(inherited, row) && reason_to_drop(row) == NULL &&
		    !option_is_among(row, translated))
			config_print_row(stdout, row, &inherited->settings);
	if (inherited->extended.length > 0)
		config_print_text(stdout, "extended", buffer_span(&inherited->extended));
	print_differences(inherited);
	if (inherited->file.dropped.length > 0)
		printf("# Dropped:\n%.*s", SPAN_FORMAT(inherited->file.dropped));
}
