// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The least that a server could do for a get: copy a ready frame over it. It serves one client.

#include "bench/dpdk/link.h"
#include "common/base/log.h"
#include "common/net/datagram.h"

#include <signal.h>

// Looking at the clock and for signals takes a system call.
#define POLLS_PER_LOOK 4096

struct echo {
	struct port port;
	struct span reply;
	uint64_t answered;
	struct endpoint client;
	size_t header_bytes, frame_bytes;
	char frame[PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES]; // with a request id of 0
};

static bool follow_client(struct echo *echo, const struct rte_mbuf *request) {
	struct packet packet;
	if (packet_parse(link_frame(request), &packet) != PACKET_UDP)
		return false;
	if (echo->frame_bytes > 0 && packet.source.port == echo->client.port &&
	    address_equal(&packet.source.address, &echo->client.address))
		return true;
	echo->client = packet.source;
	echo->header_bytes = packet_header_bytes(&packet.source);
	char *payload = echo->frame + echo->header_bytes;
	datagram_header_write(payload, (struct datagram_header){.total = 1});
	memcpy(payload + DATAGRAM_HEADER_BYTES, echo->reply.data, echo->reply.length);
	echo->frame_bytes = packet_seal(echo->frame, &packet.destination, &packet.source,
					DATAGRAM_HEADER_BYTES + echo->reply.length);
	return true;
}

static void turn_around(const struct echo *echo, struct rte_mbuf *mbuf) {
	char *frame = rte_pktmbuf_mtod(mbuf, char *);
	uint16_t id;
	memcpy(&id, frame + echo->header_bytes, sizeof(id));
	rte_memcpy(frame, echo->frame, echo->frame_bytes);
	memcpy(frame + echo->header_bytes, &id, sizeof(id));
	packet_udp *udp = (packet_udp *)(frame + echo->header_bytes) - 1;
	uint16_t check = (uint16_t)~checksum_fold((uint64_t)(uint16_t)~udp->check + id);
	udp->check = check != 0 ? check : UINT16_MAX;
	link_set_length(mbuf, echo->frame_bytes);
}

static void answer_burst(struct echo *echo) {
	struct rte_mbuf *burst[LOAD_BURST];
	uint16_t count = rte_eth_rx_burst(echo->port.queues[0].device, 0, burst, LOAD_BURST),
		 sent = 0;
	if (count == 0)
		return;
	if (follow_client(echo, burst[0])) {
		for (uint16_t i = 0; i < count; i++)
			turn_around(echo, burst[i]);
		sent = rte_eth_tx_burst(echo->port.queues[0].device, 0, burst, count);
	}
	if (sent < count)
		rte_pktmbuf_free_bulk(burst + sent, count - sent);
	echo->answered += sent;
}

int dpdk_echo(struct bench *bench, struct span reply, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stops, NULL);
	struct echo echo = {.reply = reply};
	int status = link_open(&echo.port, &settings->link, 1, &echo.client, 1, error);
	if (status < 0)
		return status;
	log_info("serving an echo");
	uint64_t duration_ms = (uint64_t)(settings->seconds * 1000), start_ms = clock_steady_ms();
	while ((duration_ms == 0 || clock_steady_ms() - start_ms < duration_ms) &&
	       sigtimedwait(&stops, NULL, &(struct timespec){0}) < 0)
		for (int i = 0; i < POLLS_PER_LOOK; i++)
			answer_burst(&echo);
	port_close(&echo.port);
	report_count(bench->report, "answered", echo.answered);
	return 0;
}
