// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "unit/cache/lcore.h"

#include "unit/cache/fixture.h"

#include <stdlib.h>

static void receive(struct lcore *lcore, struct frame frame, size_t position, uint16_t sequence,
		    uint16_t total) {
	struct packet packet;
	assert_int_equal(packet_parse((struct span){frame.data, frame.length}, &packet),
			 PACKET_UDP);
	assert_int_equal(packet.source.port, lcore->service.port);
	assert_true(network_list_has_address(&lcore->service.addresses, &packet.source.address));
	assert_memory_equal(&packet.source.mac, &lcore->service.mac, ETH_ALEN);
	assert_in_range(packet.payload.length, DATAGRAM_HEADER_BYTES + 1, DATAGRAM_LIMIT_BYTES);
	struct datagram_header header = datagram_header_read(packet.payload.data);
	assert_int_equal(header.sequence, sequence);
	assert_int_equal(header.total, total);
	buffer_append(&lcore->replies[position], udp_request_of(packet.payload).body);
	lcore->answer_count += sequence == 0;
}

static void receive_long_reply(void *context, const struct long_reply *reply) {
	uint16_t total = datagram_count(reply->text.length);
	struct frame *frames = calloc(total, sizeof(*frames));
	char *memory = calloc(total, FRAME_CAPACITY_BYTES);
	if (frames == NULL || memory == NULL)
		abort();
	for (size_t i = 0; i < total; i++)
		frames[i].data = memory + i * FRAME_CAPACITY_BYTES;
	assert_int_equal(long_reply_frame_count(reply), total);
	long_reply_write(reply, &(uint32_t){0}, frames);
	for (uint16_t i = 0; i < total; i++)
		receive(context, frames[i], reply->request_id % SERVED_FRAMES, i, total);
	free(memory);
	free(frames);
}

struct lcore *lcore_create(const struct store *store, struct lane *lane, size_t reply_limit_bytes) {
	struct lcore *lcore = calloc(1, sizeof(*lcore));
	if (lcore == NULL)
		abort();
	struct udp_service *service = &lcore->service;
	struct udp_settings settings = {.reply_limit_bytes = reply_limit_bytes, .key_limit = 1024};
	struct error error;
	*service = (struct udp_service){
		.port = htons(11211), .mac = {{2, 0, 0, 0, 0, 1}}, .silence_limit_ms = 3600000};
	network_list_parse(&service->addresses, "192.0.2.1/24,2001:db8::1/64", &error);
	udp_acl_init(&service->acl, &settings, &service->addresses, &error);
	path_mtus_init(&service->mtus, ETH_DATA_LEN, &service->addresses);
	lcore->responder = (struct responder){
		.service = service,
		.memory = responder_memory_create(),
		.send_long_reply = receive_long_reply,
		.context = lcore,
	};
	reader_init(&lcore->responder.reader, store, lane);
	for (size_t i = 0; i < SERVED_FRAMES; i++)
		lcore->replies[i] = buffer_growing(SIZE_MAX);
	return lcore;
}

void lcore_destroy(struct lcore *lcore) {
	for (size_t i = 0; i < SERVED_FRAMES; i++)
		buffer_free(&lcore->replies[i]);
	udp_acl_free(&lcore->service.acl);
	free(lcore->responder.memory);
	free(lcore);
}

struct endpoint lcore_client(const struct lcore *lcore, bool is_ipv6) {
	struct endpoint client = {lcore->service.addresses.networks[is_ipv6].address,
				  htons(4000),
				  {{2, 0, 0, 0, 0, 2}}};
	client.address.s6_addr[15]++;
	return client;
}

struct frame *lcore_add(struct lcore *lcore, struct endpoint client, struct span body) {
	bool is_ipv6 = !address_is_ipv4(&client.address);
	struct endpoint server = {lcore->service.addresses.networks[is_ipv6].address,
				  lcore->service.port, lcore->service.mac};
	size_t position = lcore->frame_count++;
	char *memory = lcore->frame_memory[position];
	char *datagram = memory + packet_header_bytes(&client);
	datagram_header_write(datagram, (struct datagram_header){(uint16_t)position, .total = 1});
	memcpy(datagram + DATAGRAM_HEADER_BYTES, body.data, body.length);
	lcore->frames[position] = (struct frame){
		memory, packet_seal(memory, &client, &server, DATAGRAM_HEADER_BYTES + body.length)};
	return &lcore->frames[position];
}

void lcore_serve(struct lcore *lcore) {
	for (size_t i = 0; i < lcore->frame_count; i++)
		buffer_truncate(&lcore->replies[i], 0);
	responder_serve(&lcore->responder, lcore->frames, lcore->frame_count);
	for (size_t i = 0; i < lcore->frame_count; i++)
		if (lcore->frames[i].length > 0)
			receive(lcore, lcore->frames[i], i, 0, 1);
	lcore->frame_count = 0;
}
