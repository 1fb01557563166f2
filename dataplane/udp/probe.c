// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/probe.h"

#define PROBE_REQUEST SPAN("get memlane:health\r\n")
#define PROBE_CLIENT_PORT 1

static void note_long_reply(void *answered, UNUSED const struct long_reply *reply) {
	*(bool *)answered = true;
}

// An address next to the service's own. No such host need exist, since nothing is sent.
static struct endpoint client_of(const struct endpoint *server) {
	struct endpoint client = {server->address, .port = htons(PROBE_CLIENT_PORT)};
	client.address.s6_addr[15] ^= 1;
	return client;
}

static bool is_reply_to(const struct endpoint *client, struct frame frame) {
	struct packet reply;
	return packet_parse((struct span){frame.data, frame.length}, &reply) == PACKET_UDP &&
	       address_equal(&reply.destination.address, &client->address) &&
	       reply.payload.length > DATAGRAM_HEADER_BYTES;
}

bool probe_get(const struct responder *responder, struct lane *spare_lane, char *memory) {
	if (responder->service->addresses.count == 0)
		return false;
	// The copy admits the probe whatever the allow-list and the store say, and charges no
	// client for it.
	struct udp_service service = *responder->service;
	struct endpoint server = {service.addresses.networks[0].address, .port = service.port};
	struct endpoint client = client_of(&server);
	service.acl.access = UDP_OFF;
	service.acl.allowed.count = 1;
	service.acl.allowed.networks[0] = (struct network){.address = client.address};
	service.acl.broadcasts.count = 0;
	service.acl.throttle = NULL;

	bool answered = false;
	struct responder copy = {
		.service = &service,
		.memory = responder->memory,
		.send_long_reply = note_long_reply,
		.context = &answered,
	};
	reader_init(&copy.reader, responder->reader.store, spare_lane);

	char *datagram = memory + packet_header_bytes(&client);
	datagram_header_write(datagram, (struct datagram_header){.total = 1});
	memcpy(datagram + DATAGRAM_HEADER_BYTES, PROBE_REQUEST.data, PROBE_REQUEST.length);
	struct frame frame = {memory, packet_seal(memory, &client, &server,
						  DATAGRAM_HEADER_BYTES + PROBE_REQUEST.length)};
	responder_serve(&copy, &frame, 1);
	return answered || is_reply_to(&client, frame);
}
