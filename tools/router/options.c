// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/options.h"

#include "libmemlane/topology/placed_servers.h"

#include <errno.h>
#include <unistd.h>

#define NO_STORE "the router stores nothing; give it to the servers"

// The columns are those of common/config/control_options.h. No flag changes in a reload.
// clang-format off
#define ROUTER_OPTIONS(OPTION, MEMCACHED_ONLY) \
	OPTION("cluster", 0, TEXT, cluster_path, RESTART, "FILE", NULL, 0, 0, \
	       "route by this cluster file; SIGHUP reads it again") \
	OPTION("servers", 0, TEXT, servers, RESTART, "HOST:PORT[:WEIGHT],...", NULL, 0, 0, \
	       "route to these servers as one pool, in place of a file") \
	OPTION("placement", 0, TEXT, placement, RESTART, "NAME", NULL, 0, 0, \
	       "how keys are spread over --servers: " PLACEMENT_NAMES "; the first is the default") \
	OPTION("from", 0, TEXT, home_cluster, RESTART, "CLUSTER", NULL, 0, 0, \
	       "the file's cluster that this host is in") \
	OPTION("client", 0, LIST, client_settings, RESTART, "KEY=VALUE", NULL, 0, 0, \
	       "override a key of the file's [client] section; may be repeated") \
	OPTION("lease-prefix", 0, LIST, lease_prefixes, RESTART, "PREFIX", NULL, 0, 0, \
	       "a miss of a key with this prefix takes a lease, which the connection's set uses; " \
	       "may be repeated") \
	OPTION("spool", 0, TEXT, spool_path, RESTART, "DIRECTORY", NULL, 0, 0, \
	       "keep the deletes that servers have missed here (default: $STATE_DIRECTORY, or " \
	       "one for the listening address in ~/.local/state/memlane-router)") \
 \
	LISTENING_OPTIONS(OPTION) \
	OPTION("port", 'p', NUMBER, serving.tcp_port, RESTART, "PORT", "11211", 0, UINT16_MAX, \
	       "TCP port") \
	OPTION("udp-port", 'U', NUMBER, udp_port, RESTART, "0", NULL, 0, UINT16_MAX, \
	       "only 0: clients reach the router by TCP or a Unix socket") \
	SECURITY_OPTIONS(OPTION) \
	OPTION("max-item-size", 'I', BYTES, value_limit_bytes, RESTART, "SIZE", "1m", KIBIBYTE, \
	       GIBIBYTE, \
	       "largest value that a client may write") \
	OPTION("disable-flush-all", 'F', FLAG, flush_disabled, RESTART, NULL, NULL, 0, 0, \
	       "refuse flush_all") \
	OPTION("threads", 't', NUMBER, serving.threads, RESTART, "COUNT", "1", 1, 256, \
	       "threads that serve clients; each joins only its own connections' gets") \
	CONNECTION_OPTIONS(OPTION) \
	OPTION("buffer-limit", 0, MEBIBYTES, serving.buffer_limit_bytes, RESTART, "SIZE", NULL, \
	       MEBIBYTE, 0, \
	       "memory for all unfinished requests and unsent replies (default: 64m or four of " \
	       "the largest values, whichever is more)") \
	PROCESS_OPTIONS(OPTION) \
	OPTION("check-config", 0, FLAG, check_config, RESTART, NULL, NULL, 0, 0, \
	       "check the flags and the cluster file, print every setting and exit") \
	OPTION("version", 'V', FLAG, print_version, RESTART, NULL, NULL, 0, 0, \
	       "print the version and exit") \
 \
	MEMCACHED_ONLY("memory-limit", 'm', IGNORED, "SIZE", NO_STORE) \
	MEMCACHED_ONLY("disable-evictions", 'M', IGNORED, NULL, NO_STORE) \
	MEMCACHED_ONLY("slab-growth-factor", 'f', IGNORED, "FACTOR", NO_STORE) \
	MEMCACHED_ONLY("slab-min-size", 'n', IGNORED, "SIZE", NO_STORE) \
	MEMCACHED_ONLY("lock-memory", 'k', IGNORED, NULL, NO_STORE) \
	MEMCACHED_ONLY("disable-cas", 'C', IGNORED, NULL, NO_STORE) \
	MEMCACHED_ONLY("enable-largepages", 'L', IGNORED, NULL, NO_STORE) \
	MEMCACHED_ONLY("memory-file", 'e', IGNORED, "PATH", NO_STORE) \
	MEMCACHED_ONLY("prefix-delimiter", 'D', IGNORED, "CHARACTER", NO_STORE) \
	MEMCACHED_ONLY("disable-dumping", 'X', IGNORED, NULL, "the router never lists keys") \
	MEMCACHED_ONLY("napi-ids", 'N', IGNORED, "COUNT", "connections go to threads in rotation") \
	MEMCACHED_ONLY("disable-watch", 'W', IGNORED, NULL, "the router has no watch command") \
	ABSENT_COMMAND_OPTIONS(MEMCACHED_ONLY)
// clang-format on

#define ROW(name, letter, type, field, change, ...) \
	{name, letter, OPTION_##type, offsetof(struct router_settings, field), __VA_ARGS__},
#define ROW_WITHOUT_FIELD(name, letter, type, argument, reason) \
	{name, letter, OPTION_##type, 0, argument, .help = (reason)},
static const struct option_row rows[] = {ROUTER_OPTIONS(ROW, ROW_WITHOUT_FIELD)};

static const struct option_table router_options = {
	.command = "memlane-router",
	.summary = "Serves memcached's protocols from a cluster of servers, with gets over UDP.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static int check_routing(const struct router_settings *settings, struct error *error) {
	if ((settings->cluster_path == NULL) == (settings->servers == NULL))
		return error_set(error, -EINVAL, "give either --cluster FILE or --servers LIST");
	if (settings->placement != NULL && settings->servers == NULL)
		return error_set(
			error, -EINVAL,
			"--placement goes with --servers; in a file, it is a key of each pool");
	if (settings->spool_path != NULL && settings->spool_path[0] == '\0')
		return error_set(error, -EINVAL, "--spool takes a directory, not an empty text");
	if (settings->udp_port != 0)
		return error_set(
			error, -ENOTSUP,
			"--udp-port is refused: the router takes no UDP from clients; give -U 0");
	return 0;
}

static int check_lease_prefixes(const struct option_list *prefixes, struct error *error) {
	for (size_t i = 0; i < prefixes->count; i++) {
		const char *prefix = prefixes->values[i];
		if (prefix[0] == '\0' || prefix[strlen(prefix) - 1] == '*' ||
		    strpbrk(prefix, ", ") != NULL)
			return error_set(
				error, -EINVAL,
				"'%.80s' is not a prefix; give --lease-prefix once for each start "
				"of a key, without a *",
				prefix);
	}
	return 0;
}

// Only the last would count, and the other servers' keys would move unnoticed.
static int refuse_repeated_servers(const struct command_line *line, struct error *error) {
	size_t count = 0;
	for (size_t i = 0; i < line->count; i++)
		count += strcmp(line->given[i].row->name, "servers") == 0;
	return count > 1 ? error_set(error, -EINVAL,
				     "give --servers once, with commas between the servers")
			 : 0;
}

static int locate_cluster_file(struct router_settings *settings, struct error *error) {
	const char *path = settings->cluster_path;
	char directory[PATH_MAX] = "";
	if (path[0] != '/' && getcwd(directory, sizeof(directory)) == NULL)
		return error_set(error, -errno, "cannot find %s: %m; give its whole path", path);
	if (snprintf(settings->cluster_location, PATH_MAX, "%s%s%s", directory,
		     path[0] != '/' ? "/" : "", path) >= PATH_MAX)
		return error_set(error, -ENAMETOOLONG, "the path of --cluster is too long");
	return 0;
}

int router_settings_load(struct router_settings *settings, int argc, char **argv,
			 struct error *error) {
	*settings = (struct router_settings){0};
	struct serving_settings *serving = &settings->serving;
	options_set_defaults(&router_options, settings);
	struct command_line line;
	int status = options_scan((const struct option_table *[]){&router_options, NULL}, argc,
				  argv, &line, error);
	if (status >= 0)
		status = refuse_repeated_servers(&line, error);
	if (status >= 0)
		status = options_apply(&line, &router_options, settings, error);
	if (status < 0 || settings->print_version)
		return MIN(status, 0);
	status = serving_apply_extended(serving, &router_options, settings, true, error);
	if (status == 0)
		status = serving_fit_buffer_limit(serving, settings->value_limit_bytes, 0, error);
	if (status == 0)
		status = serving_check_metrics(serving, error);
	if (status == 0)
		status = serving_check_security(serving, error);
	if (status == 0)
		status = check_routing(settings, error);
	if (status == 0)
		status = check_lease_prefixes(&settings->lease_prefixes, error);
	if (status == 0 && settings->cluster_path != NULL)
		status = locate_cluster_file(settings, error);
	return status;
}

void router_settings_print(const struct router_settings *settings, FILE *stream) {
	static const char *const hidden[] = {"extended", "udp-port", "check-config", "version",
					     NULL};
	struct router_settings shown = *settings;
	if (serving_listens_by_default(&settings->serving))
		shown.serving.listen = (struct option_list){1, {DEFAULT_LISTEN}};
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
		if (!option_is_among(&rows[i], hidden))
			config_print_row(stream, &rows[i], &shown);
}
