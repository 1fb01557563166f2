// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "capture.h"

#include <fcntl.h>
#include <pcap/pcap.h>
#include <sys/stat.h>
#include <unistd.h>
#include <urcu/urcu-qsbr.h>

#include <rte_malloc.h>

#define CAPTURE_LIMIT_MS 10000

static uint16_t record_sent(UNUSED uint16_t device, UNUSED uint16_t queue, struct rte_mbuf **mbufs,
			    uint16_t count, void *argument) {
	struct capture *capture = argument;
	size_t first = count > 0 ? atomic_fetch_add(&capture->taken, count) : 0;
	for (size_t i = 0; i < count && first + i < capture->limit; i++) {
		struct captured_frame *frame = &capture->frames[first + i];
		frame->time_ns = clock_read_ns(CLOCK_REALTIME);
		frame->length = mbufs[i]->pkt_len;
		memcpy(frame->bytes, rte_pktmbuf_mtod(mbufs[i], char *),
		       MIN(mbufs[i]->data_len, CAPTURE_SNAP_BYTES));
	}
	return count;
}

static uint16_t record_received(uint16_t device, uint16_t queue, struct rte_mbuf **mbufs,
				uint16_t count, UNUSED uint16_t room, void *argument) {
	return record_sent(device, queue, mbufs, count, argument);
}

void capture_start(struct capture *capture, const struct harbor *harbor,
		   const struct polling_settings *settings) {
	if (capture->frames != NULL)
		return;
	if (settings->capture_path == NULL) {
		log_warning("a capture needs a file; set capture in [dataplane], and reload");
		return;
	}
	capture->frames = calloc(settings->capture_packets, sizeof(*capture->frames));
	if (capture->frames == NULL) {
		log_warning("no memory for a capture; lower --capture-packets");
		return;
	}
	capture->limit = settings->capture_packets;
	capture->taken = 0;
	capture->deadline_ms = clock_steady_ms() + CAPTURE_LIMIT_MS;
	snprintf(capture->path, sizeof(capture->path), "%s", settings->capture_path);
	for (size_t port = 0; port < harbor->open_count; port++) {
		for (size_t i = 0; i < harbor->berths[port].port.queue_count; i++) {
			const struct port_queue *queue = &harbor->berths[port].port.queues[i];
			capture->hooks[port][i][0] = rte_eth_add_rx_callback(
				queue->device, queue->number, record_received, capture);
			capture->hooks[port][i][1] = rte_eth_add_tx_callback(
				queue->device, queue->number, record_sent, capture);
		}
	}
	log_info("capturing up to %zu packets", capture->limit);
}

static void remove_hooks(struct capture *capture, const struct harbor *harbor) {
	for (size_t port = 0; port < harbor->open_count; port++) {
		for (size_t i = 0; i < harbor->berths[port].port.queue_count; i++) {
			const struct port_queue *queue = &harbor->berths[port].port.queues[i];
			rte_eth_remove_rx_callback(queue->device, queue->number,
						   capture->hooks[port][i][0]);
			rte_eth_remove_tx_callback(queue->device, queue->number,
						   capture->hooks[port][i][1]);
		}
	}
	// After this no lcore is inside a hook, and every claimed frame is written.
	urcu_qsbr_synchronize_rcu();
	for (size_t port = 0; port < harbor->open_count; port++)
		for (size_t i = 0; i < harbor->berths[port].port.queue_count; i++)
			for (size_t way = 0; way < 2; way++)
				rte_free((void *)capture->hooks[port][i][way]);
}

// Frames hold keys and values, so the file is a new one, and private.
static FILE *create_file(const char *path) {
	struct stat old;
	if (lstat(path, &old) == 0 && S_ISREG(old.st_mode))
		unlink(path);
	int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
}

static bool write_frames(const struct capture *capture, size_t count, pcap_t *format) {
	FILE *file = create_file(capture->path);
	pcap_dumper_t *dumper = file != NULL ? pcap_dump_fopen(format, file) : NULL;
	if (dumper == NULL)
		return false;
	for (const struct captured_frame *frame = capture->frames; frame < capture->frames + count;
	     frame++) {
		struct pcap_pkthdr header = {
			.ts = {(time_t)(frame->time_ns / NS_PER_S),
			       (suseconds_t)(frame->time_ns % NS_PER_S / 1000)},
			.caplen = MIN(frame->length, CAPTURE_SNAP_BYTES),
			.len = frame->length,
		};
		pcap_dump((u_char *)dumper, &header, (const u_char *)frame->bytes);
	}
	bool written = pcap_dump_flush(dumper) == 0 && !ferror(file);
	pcap_dump_close(dumper);
	return written;
}

void capture_tick(struct capture *capture, const struct harbor *harbor) {
	if (capture->frames == NULL ||
	    (capture->taken < capture->limit && clock_steady_ms() < capture->deadline_ms))
		return;
	remove_hooks(capture, harbor);
	size_t count = MIN(capture->taken, capture->limit);
	pcap_t *format = pcap_open_dead(DLT_EN10MB, CAPTURE_SNAP_BYTES);
	if (format != NULL && write_frames(capture, count, format))
		log_info("wrote %zu packets to %s", count, capture->path);
	else
		log_warning("cannot write %s: %m; name a file that the store's owner may create",
			    capture->path);
	if (format != NULL)
		pcap_close(format);
	free(capture->frames);
	capture->frames = NULL;
}
