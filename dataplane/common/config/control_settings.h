// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the operator asks of the control plane: flags, over a file, over defaults. The data plane
// and `memlane up` read the same flags and the same file.

#pragma once

#include "common/config/cache_settings.h"
#include "common/config/config.h"
#include "common/config/control_options.h"
#include "common/net/udp_settings.h"

#include <netinet/in.h>

#define DECLARE_FIELD(name, letter, type, field, ...) OPTION_FIELD_##type field;
#define DECLARE_NOTHING(...)

struct control_settings {
	CONTROL_OPTIONS(DECLARE_FIELD, DECLARE_NOTHING, DECLARE_NOTHING)
	struct serving_settings serving;
	struct cache_settings cache;
	struct udp_settings udp;

	// The absolute form of config_path, which stays right after a daemon has left its
	// directory.
	char config_location[PATH_MAX];
	bool has_dataplane_section;
	struct config config;
	struct command_line line;
};

// The options of a program that runs the control plane, and takes its flags beside its own. They
// may also be given in the file's [dataplane] section. The caller sets their defaults.
struct supervisor_options {
	const struct option_table *table;
	void *settings;
};

extern const struct option_table control_options;
// `row` is one of control_options.
bool control_option_is_reloadable(const struct option_row *row);

// `supervisor` is NULL in the control plane itself. End with control_settings_free(), also after a
// failure.
int control_settings_load(struct control_settings *settings,
			  const struct supervisor_options *supervisor, int argc, char **argv,
			  struct error *error);
// Loads what `running` was loaded from again: the same flags, over the file as it is now.
int control_settings_reload(struct control_settings *fresh, const struct control_settings *running,
			    const struct supervisor_options *supervisor, struct error *error);
void control_settings_free(struct control_settings *settings);

// Prints every setting in force, as a file that would give the same.
void control_settings_print(const struct control_settings *settings, FILE *stream);

// Whether --listen has this address, bare, or a wildcard for it. No name is resolved.
bool control_settings_listen_at(const struct control_settings *settings,
				const struct in6_addr *address);

// Writes the control plane's flags as they were given, each as one word from malloc(), for a
// supervisor to pass on. Returns their number, at most COMMAND_LINE_LIMIT, or -ENOMEM.
int control_settings_forward(const struct control_settings *settings, char **words);
