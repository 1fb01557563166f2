// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Hands one request to the control plane as an lcore does, for a client and a service on loopback.

#include "common/base/log.h"
#include "common/net/datagram.h"
#include "common/net/network.h"
#include "common/store/file.h"
#include "common/store/store.h"

#include <stdio.h>
#include <stdlib.h>

static in_port_t port_of(const char *text) {
	return htons((uint16_t)strtoul(text, NULL, 10));
}

int main(int argc, char **argv) {
	struct store store;
	struct error error = {"usage: hand_off STORE CLIENT_PORT SERVICE_PORT LINE"};
	if (argc != 5 || store_attach(&store, argv[1], &error) < 0) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	struct handoff_route route = {
		.client_address = address_from_ipv4(htonl(INADDR_LOOPBACK)),
		.service_address = address_from_ipv4(htonl(INADDR_LOOPBACK + 1)),
		.client_port = port_of(argv[2]),
		.service_port = port_of(argv[3]),
	};
	char datagram[DATAGRAM_LIMIT_BYTES];
	datagram_header_write(datagram, (struct datagram_header){.request_id = 7, .total = 1});
	int length = snprintf(datagram + DATAGRAM_HEADER_BYTES, DATAGRAM_BODY_BYTES, "%.1000s\r\n",
			      argv[4]);
	bool pushed =
		lane_push_handoff(&store.lanes[store.geometry.lane_count - 1], &route,
				  (struct span){datagram, DATAGRAM_HEADER_BYTES + (size_t)length});
	store_wake_handoff_consumer(&store);
	store_close(&store);
	return pushed ? EXIT_SUCCESS : EXIT_FAILURE;
}
