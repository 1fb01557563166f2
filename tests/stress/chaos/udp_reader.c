// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Retrievals over UDP. No request is ever given up on: the reply that an lcore was building when
// it was stopped comes late, and is the one most likely to be torn.

#include "common/net/datagram.h"
#include "common/net/remote.h"
#include "stress/chaos/query.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define BURST_QUERIES 16
#define BURST_TIMEOUT_MS 10
#define QUEUE_BYTES (16 * MEBIBYTE)

struct udp_reader {
	struct actor *actor;
	int socket;
	uint16_t next_id;
	unsigned open_count; // of the last burst
	struct datagram_header due; // the datagram that would continue `reply`
	struct buffer reply;
	struct query queries[UINT16_MAX + 1]; // by request id
};

static void send_query(struct udp_reader *reader) {
	struct buffer *request = &reader->actor->request;
	char header[DATAGRAM_HEADER_BYTES];
	datagram_header_write(header, (struct datagram_header){reader->next_id, .total = 1});
	buffer_truncate(request, 0);
	buffer_append(request, (struct span){header, sizeof(header)});
	query_begin_random(&reader->queries[reader->next_id++], reader->actor);
	// It fails while neither plane is there, which is no different from a loss.
	send(reader->socket, request->data, request->length, 0);
}

static void finish_reply(struct udp_reader *reader, uint16_t id) {
	struct load *load = reader->actor->load;
	if (reader->queries[id].key_count == 0)
		load_fail("a reply over UDP answers no open request");
	query_check(&reader->queries[id], load, buffer_span(&reader->reply), REMOTE_UDP);
	if ((uint16_t)(reader->next_id - id) <= BURST_QUERIES)
		reader->open_count--;
	else
		load->udp_late++;
}

// A reply whose datagrams do not come in one run counts as lost.
static void take_datagram(struct udp_reader *reader, struct span datagram) {
	struct datagram_header header = datagram_header_read(datagram.data);
	if (header.sequence == 0) {
		buffer_truncate(&reader->reply, 0);
		reader->due = header;
	}
	if (header.request_id != reader->due.request_id || header.sequence != reader->due.sequence)
		return;
	buffer_append(&reader->reply, span_skip(datagram, DATAGRAM_HEADER_BYTES));
	if (++reader->due.sequence == reader->due.total)
		finish_reply(reader, header.request_id);
}

static void await_burst(struct udp_reader *reader) {
	struct pollfd readable = {.fd = reader->socket, .events = POLLIN};
	while (reader->open_count > 0) {
		char datagram[DATAGRAM_LIMIT_BYTES];
		ssize_t length = recv(reader->socket, datagram, sizeof(datagram), MSG_DONTWAIT);
		if (length >= DATAGRAM_HEADER_BYTES)
			take_datagram(reader, (struct span){datagram, (size_t)length});
		else if (poll(&readable, 1, BURST_TIMEOUT_MS) == 0)
			return;
	}
}

void *read_over_udp(void *argument) {
	struct udp_reader *reader = calloc(1, sizeof(*reader));
	if (reader == NULL)
		load_fail("no memory for the UDP reader");
	struct error error;
	reader->actor = argument;
	reader->reply = buffer_growing(SIZE_MAX);
	reader->socket = remote_open_socket(reader->actor->load->server, SOCK_DGRAM, &error);
	if (reader->socket < 0)
		load_fail("%s", error.text);
	setsockopt(reader->socket, SOL_SOCKET, SO_RCVBUFFORCE, &(int){QUEUE_BYTES}, sizeof(int));
	while (!reader->actor->load->stopping) {
		for (reader->open_count = 0; reader->open_count < BURST_QUERIES;
		     reader->open_count++)
			send_query(reader);
		await_burst(reader);
	}
	close(reader->socket);
	buffer_free(&reader->reply);
	free(reader);
	return NULL;
}
