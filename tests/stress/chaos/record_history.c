// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Races writers over TCP with readers over UDP, and prints a line for each operation, with tabs
// between its fields: when it was called, when it returned, the request, the reply. Meanwhile other
// keys are stored, to split buckets and, in a small store, to evict.

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/parallel.h"
#include "common/base/random.h"
#include "common/net/datagram.h"
#include "common/net/remote.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define WRITER_COUNT 3
#define READER_COUNT 2
#define HOT_KEYS 4
#define KEY_COUNT 1024
#define FILLER_KEYS 1000000
#define FILLER_BATCH 256
#define FILLERS_PER_SIZE 32768

struct recording {
	const char *server;
	uint64_t seed;
	int64_t operation_count;
	_Atomic int64_t begun;
	_Atomic uint64_t last_cas[KEY_COUNT];
};

struct client {
	struct recording *recording;
	struct remote remote;
	bool over_udp;
	uint16_t request_id; // of the last datagram
	uint64_t random_state;
	struct buffer request;
	struct buffer record;
	struct error error;
};

static void require(const struct client *client, int status) {
	if (status >= 0)
		return;
	log_error("%s", client->error.text);
	_Exit(EXIT_FAILURE);
}

static unsigned pick_key(struct client *client) {
	uint64_t bound = random_below(&client->random_state, 2) == 0 ? HOT_KEYS : KEY_COUNT;
	return (unsigned)random_below(&client->random_state, bound);
}

static void append_store(struct buffer *request, unsigned key, const char *flags, int64_t number) {
	char value[24];
	int length = snprintf(value, sizeof(value), "%" PRId64, number);
	buffer_append_format(request, "ms %u %d c%s\r\n%s\r\n", key, length, flags, value);
}

// Even keys count and odd ones are appended to. `number` is unique to the operation.
static void append_write(struct client *client, unsigned key, int64_t number) {
	char compare[32];
	switch (random_below(&client->random_state, 8)) {
	case 0:
		buffer_append_format(&client->request, "md %u\r\n", key);
		break;
	case 1:
		append_store(&client->request, key, " ME", number);
		break;
	case 2:
	case 3:
		append_store(&client->request, key, "", number);
		break;
	case 4:
	case 5:
		snprintf(compare, sizeof(compare), " C%" PRIu64, client->recording->last_cas[key]);
		append_store(&client->request, key, compare, number);
		break;
	default:
		if (key % 2 == 0)
			buffer_append_format(&client->request, "ma %u c v\r\n", key);
		else
			append_store(&client->request, key, " MA", number);
	}
}

static void record_words(struct client *client, struct span text) {
	for (size_t i = 0; i < text.length; i++)
		buffer_append(&client->record, text.data[i] == '\r' || text.data[i] == '\n'
						       ? SPAN(" ")
						       : (struct span){&text.data[i], 1});
	buffer_append(&client->record, SPAN(" "));
}

// A set may be refused when a busy machine has kept the data plane from running.
static int record_reply(struct client *client, unsigned key) {
	for (int lines_left = 1; lines_left > 0; lines_left--) {
		struct span line;
		int status = remote_read_line(&client->remote, &line, &client->error);
		if (status < 0 && status != -EREMOTEIO)
			return status;
		record_words(client, line);
		lines_left += span_starts_with(line, SPAN("VA "));
		lines_left += 2 * span_starts_with(line, SPAN("VALUE "));
		uint64_t cas;
		if (span_starts_with(line, SPAN("HD c")) &&
		    span_to_unsigned(span_skip(line, strlen("HD c")), &cas))
			client->recording->last_cas[key] = cas;
	}
	return 0;
}

// Sends the request, and puts the whole reply in the remote's input.
static int exchange_datagrams(struct client *client) {
	struct remote *remote = &client->remote;
	char datagram[DATAGRAM_LIMIT_BYTES];
	struct datagram_header due = {++client->request_id, .total = 1};
	datagram_header_write(datagram, due);
	memcpy(datagram + DATAGRAM_HEADER_BYTES, client->request.data, client->request.length);
	ssize_t length =
		send(remote->socket, datagram, DATAGRAM_HEADER_BYTES + client->request.length, 0);
	buffer_truncate(&client->request, 0);
	byte_queue_free(&remote->input);
	while (due.sequence < due.total) {
		if (length < 0 ||
		    (length = recv(remote->socket, datagram, sizeof(datagram), 0)) < 0)
			return remote_failed(remote->server, SOCK_DGRAM, errno, &client->error);
		struct datagram_header header = datagram_header_read(datagram);
		if (length < DATAGRAM_HEADER_BYTES || header.request_id != due.request_id)
			continue;
		if (header.sequence != due.sequence++)
			return error_set(&client->error, -EPROTO,
					 "a datagram was lost or out of order");
		due.total = header.total;
		buffer_append(
			&remote->input.bytes,
			span_skip((struct span){datagram, (size_t)length}, DATAGRAM_HEADER_BYTES));
	}
	return 0;
}

static void record_operation(struct client *client, int64_t number) {
	unsigned key = pick_key(client);
	if (!client->over_udp)
		append_write(client, key, number);
	else
		buffer_append_format(&client->request, "gets %u\r\n", key);
	buffer_truncate(&client->record, 0);
	record_words(client, buffer_span(&client->request));
	buffer_append(&client->record, SPAN("\t"));
	uint64_t called_ns = clock_steady_ns();
	require(client, client->over_udp
				? exchange_datagrams(client)
				: remote_flush(&client->remote, &client->request, &client->error));
	require(client, record_reply(client, key));
	printf("%" PRIu64 "\t%" PRIu64 "\t%.*s\n", called_ns, clock_steady_ns(),
	       SPAN_FORMAT(buffer_span(&client->record)));
}

static void store_fillers(struct client *client) {
	const struct recording *recording = client->recording;
	for (unsigned count = 0; recording->begun < recording->operation_count;) {
		int length = 8 << count / FILLERS_PER_SIZE % 5;
		for (unsigned i = 0; i < FILLER_BATCH; i++)
			buffer_append_format(&client->request,
					     "set filler:%u 0 0 %d noreply\r\n%*s\r\n",
					     count++ % FILLER_KEYS, length, length, "");
		buffer_append(&client->request, SPAN("mn\r\n"));
		require(client, remote_flush(&client->remote, &client->request, &client->error));
		for (struct span line = SPAN(""); !span_equal(line, SPAN("MN"));) {
			int status = remote_read_line(&client->remote, &line, &client->error);
			require(client, status == -EREMOTEIO ? 0 : status);
		}
	}
}

// The writers come first, then the readers, then the client that stores the fillers.
static void run_client(void *context, uint64_t position, UNUSED uint64_t end) {
	struct recording *recording = context;
	struct client client = {recording, .random_state = recording->seed << 8 | position,
				.request = buffer_growing(SIZE_MAX),
				.record = buffer_growing(SIZE_MAX)};
	bool stores_fillers = position == WRITER_COUNT + READER_COUNT;
	client.over_udp = !stores_fillers && position >= WRITER_COUNT;
	require(&client, remote_open(&client.remote, recording->server,
				     client.over_udp ? REMOTE_UDP : REMOTE_TCP, &client.error));
	if (stores_fillers)
		store_fillers(&client);
	for (int64_t number; (number = recording->begun++) < recording->operation_count;)
		record_operation(&client, number);
	remote_close(&client.remote);
	buffer_free(&client.request);
	buffer_free(&client.record);
}

int main(int argc, char **argv) {
	struct recording recording = {0};
	uint64_t count;
	if (argc != 4 || !span_to_unsigned(span_of(argv[2]), &count) ||
	    !span_to_unsigned(span_of(argv[3]), &recording.seed)) {
		log_error("usage: record_history HOST:PORT OPERATIONS SEED");
		return EXIT_FAILURE;
	}
	recording.server = argv[1];
	recording.operation_count = (int64_t)count;
	unsigned client_count = WRITER_COUNT + READER_COUNT + 1;
	parallel_for(client_count, client_count, 1, run_client, &recording);
	return EXIT_SUCCESS;
}
