// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/pktgen/capture.h"

#define PCAP_MAGIC 0xa1b2c3d4
#define PCAP_LINK_ETHERNET 1
#define SECOND_US 1000000

struct file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t reserved[2], snapshot_bytes, link;
};

struct record_header {
	uint32_t seconds, microseconds, captured_bytes, original_bytes;
};

void capture_write(struct capture *capture, struct load *load, FILE *file) {
	struct file_header header = {PCAP_MAGIC, 2, 4, {0}, UINT16_MAX, PCAP_LINK_ETHERNET};
	fwrite(&header, sizeof(header), 1, file);
	flow_prepare(&capture->flow, load);
	for (uint64_t i = 0; i < capture->packet_count && !ferror(file); i++) {
		char frame[FLOW_FRAME_BYTES];
		size_t length;
		capture->flow.source.port = capture->ports[i % capture->port_count];
		flow_issue(&capture->flow, load, (char *[]){frame}, &length, 1);
		struct record_header record = {(uint32_t)(i / SECOND_US), i % SECOND_US,
					       (uint32_t)length, (uint32_t)length};
		fwrite(&record, sizeof(record), 1, file);
		fwrite(frame, length, 1, file);
		capture->frame_bytes += length;
	}
}
