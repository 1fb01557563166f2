// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane get`, `set` and `delete`, through libmemlane, for one server or for a cluster.

#include "bench/cluster_options.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/remote.h"
#include "common/store/bounds.h"
#include "libmemlane/transport/command.h"

#include <limits.h>
#include <netdb.h>
#include <stdlib.h>

// The exit status when the key is absent. Any other failure gives EXIT_USAGE, as with grep.
#define EXIT_ABSENT 1

struct invocation {
	const char *server;
	struct cluster_choice cluster;
	bool udp, whole_region;
	uint64_t ttl_s;
	uint64_t flags;
	char **operands;
	int operand_count;
	struct cluster_session session;
};

#define FIELD(name) offsetof(struct invocation, name)
#define TARGET_ROWS                                                                   \
	REMOTE_SERVER_OPTION(struct invocation), CLUSTER_OPTION_ROWS(FIELD(cluster)), \
		CREDENTIAL_OPTION_ROWS("", FIELD(cluster.credentials))

struct key_command {
	struct option_table options;
	int most_operands;
	int most_keys; // how many of the first operands are keys
	// Returns an exit status or a negative errno.
	int (*run)(struct invocation *invocation, struct error *error);
};

static int socket_type(const struct invocation *invocation) {
	return invocation->udp ? SOCK_DGRAM : SOCK_STREAM;
}

// With --server, people want to see what that one server does. So the client waits patiently, does
// not hide a UDP failure by trying TCP, and uses only commands that any proxy passes on.
static int open_server(struct invocation *invocation, struct error *error) {
	struct cluster_session *session = &invocation->session;
	union socket_address address;
	int status =
		remote_find_address(invocation->server, socket_type(invocation), &address, error);
	if (status < 0)
		return status;
	struct host_port name = {.port = ntohs(address.ipv4.sin_port)};
	getnameinfo(&address.any, sizeof(address), name.host, sizeof(name.host), NULL, 0,
		    NI_NUMERICHOST);
	struct memlane_error cause;
	char *numeric = host_port_format(&name);
	session->config = memlane_config_of_servers(numeric, &cause);
	free(numeric);
	if (session->config == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	struct client_settings *settings = &session->config->settings;
	settings->tcp_timeout_ms = settings->udp_timeout_ms = REMOTE_TIMEOUT_S * 1000UL;
	settings->timeout_ms = INT32_MAX;
	settings->udp_reply_bytes = VALUE_LIMIT_BYTES;
	settings->replays_deletes = REPLAYS_NO;
	settings->udp_only = settings->caller_checks_keys = true;
	settings->credentials = invocation->cluster.credentials;
	// A certificate has the name that was typed, and not the address that it stands for.
	remote_parse_server(invocation->server, &session->config->endpoints[0]->name, error);
	session->config->endpoints[0]->dialect = dialect_of(DIALECT_CLASSIC);
	session->client = memlane_client_open(session->config, NULL, &cause);
	return session->client != NULL ? 0 : error_set(error, -EIO, "%s", cause.text);
}

// Rewords the library's message, "SERVER: CAUSE", for someone who has only the command line.
static int explain_failure(const struct invocation *invocation, const struct memlane_result *result,
			   struct error *error) {
	const char *server = invocation->server;
	const char *separator = strstr(result->message, ": ");
	const char *cause = separator != NULL ? separator + 2 : result->message;
	int type = socket_type(invocation);
	if (result->status == MEMLANE_LOST || strcmp(cause, FAULT_SILENT) == 0)
		return remote_failed(server, type, EAGAIN, error);
	if (strcmp(cause, FAULT_MALFORMED) == 0)
		return error_set(error, -EPROTO,
				 "unexpected reply from %s: it is malformed, is for another key, "
				 "or announces a value of over 1 GB",
				 server);
	if (result->status == MEMLANE_REFUSED)
		return error_set(error, -EREMOTEIO, "%s refused the write", server);
	if (result->status == MEMLANE_UNAVAILABLE)
		return error_set(error, -EHOSTDOWN, "cannot reach %s over %s: %s; %s", server,
				 invocation->udp ? "UDP" : "TCP", cause, remote_cure(type));
	return error_set(error, -EREMOTEIO, "%s answered: %s", server, cause);
}

// Returns 1 for MEMLANE_OK, 0 for a miss, or else a negative errno.
static int call(struct invocation *invocation, struct memlane_request *request,
		const struct memlane_result **result, struct error *error) {
	struct cluster_session *session = &invocation->session;
	if (invocation->cluster.path != NULL)
		return cluster_session_call(session, request, result, error);
	request->server = memlane_config_server(session->config, 0);
	request->options |= invocation->udp ? 0 : MEMLANE_OVER_TCP;
	enum memlane_status status = memlane_call(session->client, request, result);
	if (status == MEMLANE_OK || status == MEMLANE_MISS)
		return status == MEMLANE_OK;
	return explain_failure(invocation, *result, error);
}

static int check_target(const struct invocation *invocation, const char *default_server,
			struct error *error) {
	if (invocation->cluster.path == NULL &&
	    (invocation->cluster.name || invocation->whole_region))
		return error_set(error, -EINVAL, "--from and --region need --cluster FILE");
	if (invocation->udp && credentials_are_given(&invocation->cluster.credentials))
		return error_set(error, -EINVAL, "UDP has no TLS and no password; leave out --udp");
	if (invocation->cluster.path != NULL && invocation->server != default_server)
		return error_set(error, -EINVAL, "give either --server or --cluster");
	return 0;
}

static int parse(const struct key_command *command, struct invocation *invocation, int argc,
		 char **argv, struct error *error) {
	options_set_defaults(&command->options, invocation);
	const char *default_server = invocation->server;
	int first = options_parse(&command->options, invocation, argc, argv, error);
	if (first < 0)
		return first;
	int count = argc - first;
	if (count == 0 || count > command->most_operands)
		return error_set(error, -EINVAL, "usage: %s [OPTION]... %s",
				 command->options.command, command->options.operands);
	invocation->operands = argv + first;
	invocation->operand_count = count;
	int status = check_target(invocation, default_server, error);
	for (int i = 0; i < MIN(count, command->most_keys) && status == 0; i++)
		status = invocation->cluster.path ? cluster_check_key(argv[first + i], error)
						  : remote_check_key(argv[first + i], error);
	return status;
}

static int run_key_command(const struct key_command *command, int argc, char **argv) {
	struct invocation invocation = {0};
	struct error error;
	int status = parse(command, &invocation, argc, argv, &error);
	if (status == 0)
		status = invocation.cluster.path ? cluster_session_open(&invocation.session,
									&invocation.cluster, &error)
						 : open_server(&invocation, &error);
	if (status == 0)
		status = command->run(&invocation, &error);
	cluster_session_close(&invocation.session);
	return command_exit_status(status, &error);
}

static int report_absent(const char *key) {
	log_info("'%s' is not in the cache", key);
	return EXIT_ABSENT;
}

// A single value goes to a pipe with nothing added, so that it can be saved as a file.
static void print_value(const char *key, struct span value, bool one_of_many) {
	if (one_of_many) {
		output_bytes(span_of(key));
		putchar(' ');
	}
	output_bytes(value);
	if (one_of_many || isatty(STDOUT_FILENO))
		putchar('\n');
}

static int get_keys(struct invocation *invocation, struct error *error) {
	int exit_status = EXIT_SUCCESS;
	for (int i = 0; i < invocation->operand_count; i++) {
		const char *key = invocation->operands[i];
		const struct memlane_result *result;
		int status = call(invocation, MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = key),
				  &result, error);
		if (status < 0)
			return status;
		if (status == 0)
			exit_status = report_absent(key);
		else
			print_value(key, (struct span){result->value, result->value_length},
				    invocation->operand_count > 1);
	}
	return exit_status;
}

int get_main(int argc, char **argv) {
	static const struct option_row rows[] = {
		TARGET_ROWS,
		{"udp", 'u', OPTION_FLAG, FIELD(udp),
		 .help = "ask over UDP, as --cluster does anyway"},
	};
	static const struct key_command command = {
		.options = {"memlane get", "KEY...",
			    "Print a key's value, or a line 'KEY VALUE' for each of several keys.\n"
			    "Exits with 1 if a key is absent, and with 2 on an error.",
			    rows, ARRAY_LENGTH(rows)},
		.most_operands = INT_MAX,
		.most_keys = INT_MAX,
		.run = get_keys,
	};
	return run_key_command(&command, argc, argv);
}

static int read_standard_input(struct buffer *value, struct error *error) {
	char block[BUFSIZ];
	for (size_t length; !value->overflowed && (length = fread(block, 1, sizeof(block), stdin));)
		buffer_append(value, (struct span){block, length});
	if (ferror(stdin))
		return error_set(error, -errno, "cannot read the value: %s", strerror(errno));
	if (value->overflowed)
		return error_set(error, -EFBIG, "the value is over %llu MB; store it in parts",
				 VALUE_LIMIT_BYTES / MEBIBYTE);
	return 0;
}

static int store(struct invocation *invocation, struct span value, struct error *error) {
	// The library would silently shorten such a TTL.
	if (invocation->ttl_s + clock_wall_ms() / 1000 > INT32_MAX &&
	    invocation->ttl_s > EXPTIME_RELATIVE_LIMIT_S)
		return error_set(error, -ERANGE,
				 "--ttl ends after 2038, the protocol's last date; 0 is no limit");
	const struct memlane_result *result;
	int status = call(invocation,
			  MEMLANE_REQUEST(.verb = MEMLANE_SET, .key = invocation->operands[0],
					  .value = value.data, .value_length = value.length,
					  .flags = invocation->flags,
					  .ttl_s = (uint32_t)invocation->ttl_s),
			  &result, error);
	if (status == 0)
		return error_set(error, -EPROTO, "unexpected reply: the value was not stored");
	return MIN(status, 0);
}

static int set_key(struct invocation *invocation, struct error *error) {
	if (invocation->operand_count == 2)
		return store(invocation, span_of(invocation->operands[1]), error);
	struct buffer value = buffer_growing(VALUE_LIMIT_BYTES);
	int status = read_standard_input(&value, error);
	if (status == 0)
		status = store(invocation, buffer_span(&value), error);
	buffer_free(&value);
	return status;
}

int set_main(int argc, char **argv) {
	static const struct option_row rows[] = {
		TARGET_ROWS,
		{"ttl", 't', OPTION_NUMBER, FIELD(ttl_s), "SECONDS", "0", .maximum = INT32_MAX,
		 .help = "how long the value lives; 0 for no limit"},
		{"flags", 'f', OPTION_NUMBER, FIELD(flags), "NUMBER", "0",
		 .help = "the client flags to store with it"},
	};
	static const struct key_command command = {
		.options = {"memlane set", "KEY [VALUE]",
			    "Store VALUE, or else standard input, over TCP.", rows,
			    ARRAY_LENGTH(rows)},
		.most_operands = 2,
		.most_keys = 1,
		.run = set_key,
	};
	return run_key_command(&command, argc, argv);
}

static int delete_key(struct invocation *invocation, struct error *error) {
	const char *key = invocation->operands[0];
	uint32_t options = invocation->whole_region ? MEMLANE_WHOLE_REGION : 0;
	const struct memlane_result *result;
	int status = call(invocation,
			  MEMLANE_REQUEST(.verb = MEMLANE_DELETE, .key = key, .options = options),
			  &result, error);
	return status == 0 ? report_absent(key) : MIN(status, 0);
}

int delete_main(int argc, char **argv) {
	static const struct option_row rows[] = {
		TARGET_ROWS,
		{"region", 0, OPTION_FLAG, FIELD(whole_region),
		 .help = "with --cluster: delete in every cluster of the region"},
	};
	static const struct key_command command = {
		.options =
			{"memlane delete", "KEY",
			 "Delete a key, over TCP. Exits with 1 if it is absent, and with 2 on an "
			 "error.",
			 rows, ARRAY_LENGTH(rows)},
		.most_operands = 1,
		.most_keys = 1,
		.run = delete_key,
	};
	return run_key_command(&command, argc, argv);
}
