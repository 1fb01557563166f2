// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane watch`: prints the lines of the `watch` command, from one server or a whole cluster.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/targets.h"

#include <ctype.h>
#include <poll.h>
#include <stdlib.h>

// A server's longest line has a key of 750 bytes.
#define LINE_LIMIT_BYTES (4 * KIBIBYTE)

struct watch_settings {
	struct target_choice targets;
	const char *prefix;
	uint64_t line_limit;
};

static const struct option_row rows[] = {
	{"prefix", 'p', OPTION_TEXT, offsetof(struct watch_settings, prefix), "PREFIX",
	 .help = "only the keys that begin with this"},
	{"lines", 'n', OPTION_NUMBER, offsetof(struct watch_settings, line_limit), "COUNT", "0",
	 .help = "end after this many lines; 0 for never"},
	TARGET_OPTION_ROWS(offsetof(struct watch_settings, targets)),
};
static const struct option_table table = {
	"memlane watch", "[KIND...]",
	"Print events as they happen, each with its client's address. The kinds are fetchers (the\n"
	"default), mutations, deletions, deletemisses, evictions and connevents.",
	rows, ARRAY_LENGTH(rows)};

struct watching {
	struct targets targets;
	struct remote *remotes;
	struct pollfd *polls; // a server that is not watched has a descriptor of -1
	size_t open_count;
	uint64_t lines_left;
};

// A key's punctuation is decoded, so that it can be read and searched for. Spaces, control bytes
// and the percent sign stay as they came.
static void print_line(struct span line, const char *server) {
	for (size_t i = 0; i < line.length; i++) {
		int byte = span_percent_byte(span_skip(line, i));
		if (byte > 0 && ispunct(byte) && byte != '%')
			i += 2;
		else
			byte = (unsigned char)line.data[i];
		putchar(isprint(byte) ? byte : '?');
	}
	if (server != NULL)
		printf(" server=%s", server);
	putchar('\n');
}

static int print_whole_lines(struct watching *watching, struct remote *remote,
			     struct error *error) {
	while (watching->lines_left > 0 && byte_queue_length(&remote->input) > 0) {
		struct span input = byte_queue_span(&remote->input);
		const char *end = memchr(input.data, '\n', input.length);
		if (end == NULL)
			return input.length < LINE_LIMIT_BYTES
				       ? 0
				       : remote_refuse_line(remote, input, error);
		struct span line = {input.data, (size_t)(end - input.data)};
		// Only a reply ends in CRLF: the server's reason for ending the watch.
		if (line.length > 0 && end[-1] == '\r')
			return error_set(error, -EREMOTEIO, "%s answered: %.*s", remote->server,
					 (int)line.length - 1, line.data);
		print_line(line, watching->targets.config != NULL ? remote->server : NULL);
		byte_queue_consume(&remote->input, line.length + 1);
		watching->lines_left--;
	}
	return 0;
}

static int receive_lines(struct watching *watching, struct remote *remote, struct error *error) {
	int status = 0;
	do {
		status = remote_receive(remote, error);
		if (status == 0)
			status = print_whole_lines(watching, remote, error);
	} while (status == 0 && remote_has_input(remote));
	return status;
}

// The other servers are still watched. Only the loss of the last one is returned.
static int drop_server(struct watching *watching, size_t index, int status,
		       const struct error *error) {
	remote_close(&watching->remotes[index]);
	watching->polls[index].fd = -1;
	if (--watching->open_count == 0)
		return status;
	log_warning("%s", error->text);
	return 0;
}

static int start_server(struct watching *watching, size_t index, struct span command,
			struct error *error) {
	struct remote *remote = &watching->remotes[index];
	struct span line = SPAN("");
	int status = targets_connect(&watching->targets, index, remote, error);
	if (status == 0)
		status = remote_send(remote, command, error);
	if (status == 0)
		status = remote_read_line(remote, &line, error);
	if (status == 0 && !span_equal(line, SPAN("OK")))
		status = remote_refuse_line(remote, line, error);
	if (status == 0)
		status = print_whole_lines(watching, remote, error);
	watching->polls[index] = (struct pollfd){.fd = remote->socket, .events = POLLIN};
	return status < 0 ? drop_server(watching, index, status, error) : 0;
}

static int follow(struct watching *watching, struct span command, struct error *error) {
	size_t count = watching->targets.count;
	watching->remotes = calloc(count, sizeof(*watching->remotes));
	watching->polls = calloc(count, sizeof(*watching->polls));
	if (watching->remotes == NULL || watching->polls == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	watching->open_count = count;
	int status = 0;
	for (size_t i = 0; i < count; i++)
		status = start_server(watching, i, command, error);
	if (status == 0)
		log_info("watching %zu server%s", watching->open_count,
			 watching->open_count == 1 ? "" : "s");
	while (status == 0 && watching->lines_left > 0 && fflush(stdout) == 0) {
		if (poll(watching->polls, count, -1) < 0 && errno != EINTR)
			status = error_set(error, -errno, "cannot wait for the servers: %m");
		for (size_t i = 0; i < count && status == 0 && watching->lines_left > 0; i++) {
			if (watching->polls[i].revents != 0)
				status = receive_lines(watching, &watching->remotes[i], error);
			if (status < 0)
				status = drop_server(watching, i, status, error);
		}
	}
	for (size_t i = 0; i < count; i++)
		remote_close(&watching->remotes[i]);
	return status;
}

static int build_command(struct buffer *command, const char *prefix, char **kinds,
			 struct error *error) {
	buffer_append(command, SPAN("watch"));
	for (; *kinds != NULL; kinds++) {
		if (strpbrk(*kinds, "\r\n") != NULL)
			return error_set(error, -EINVAL, "'%.60s' is no kind of event", *kinds);
		buffer_append_format(command, " %s", *kinds);
	}
	if (prefix != NULL)
		buffer_append_format(command, " prefix=%s", prefix);
	buffer_append(command, SPAN("\r\n"));
	return prefix != NULL ? remote_check_key(prefix, error) : 0;
}

int watch_main(int argc, char **argv) {
	struct watch_settings settings = {0};
	struct watching watching = {0};
	struct buffer command = buffer_growing(SIZE_MAX);
	struct error error;
	int first = options_parse(&table, &settings, argc, argv, &error);
	int status =
		first < 0 ? first : build_command(&command, settings.prefix, argv + first, &error);
	watching.lines_left = settings.line_limit > 0 ? settings.line_limit : UINT64_MAX;
	if (status == 0)
		status = targets_load(&watching.targets, &settings.targets, &error);
	if (status == 0)
		status = follow(&watching, buffer_span(&command), &error);
	free(watching.remotes);
	free(watching.polls);
	targets_free(&watching.targets);
	buffer_free(&command);
	return command_exit_status(status, &error);
}
