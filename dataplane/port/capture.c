// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/capture.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/store/grace.h"

#include <fcntl.h>
#include <limits.h>
#include <pcap/pcap.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>
#include <urcu/urcu-qsbr.h>

#include <rte_malloc.h>

#define CAPTURE_LIMIT_MS 10000
#define SNAP_BYTES 256

struct captured_frame {
	uint64_t time_ns;
	uint32_t length;
	char bytes[SNAP_BYTES];
};

struct callbacks {
	struct port_queue queue;
	const struct rte_eth_rxtx_callback *rx, *tx;
};

// Writer: the main thread, unless another is named.
static struct {
	struct captured_frame *frames; // NULL while nothing is being recorded
	size_t limit;
	_Atomic size_t claimed; // writers: the lcores, which then fill the frames that they claim
	uint64_t deadline_ms;
	char path[PATH_MAX];
	size_t queue_count;
	struct callbacks callbacks[PORT_LIMIT * PORT_QUEUE_LIMIT];
} capture;

static uint16_t record_sent(UNUSED uint16_t device, UNUSED uint16_t queue, struct rte_mbuf **mbufs,
			    uint16_t count, UNUSED void *argument) {
	size_t first = count > 0 ? atomic_fetch_add(&capture.claimed, count) : 0;
	for (size_t i = 0; i < count && first + i < capture.limit; i++) {
		struct captured_frame *frame = &capture.frames[first + i];
		frame->time_ns = clock_read_ns(CLOCK_REALTIME);
		frame->length = mbufs[i]->pkt_len;
		memcpy(frame->bytes, rte_pktmbuf_mtod(mbufs[i], char *),
		       MIN(mbufs[i]->data_len, SNAP_BYTES));
	}
	return count;
}

static uint16_t record_received(uint16_t device, uint16_t queue, struct rte_mbuf **mbufs,
				uint16_t count, UNUSED uint16_t limit, void *argument) {
	return record_sent(device, queue, mbufs, count, argument);
}

void capture_start(const struct ports *ports, const struct dataplane_settings *settings) {
	if (capture.frames != NULL)
		return;
	if (settings->capture_path == NULL) {
		log_warning("a capture needs a file; set capture in [dataplane], and reload");
		return;
	}
	capture.frames = calloc(settings->capture_packets, sizeof(*capture.frames));
	if (capture.frames == NULL) {
		log_warning("no memory for a capture; lower --capture-packets");
		return;
	}
	capture.limit = settings->capture_packets;
	capture.claimed = 0;
	capture.deadline_ms = clock_steady_ms() + CAPTURE_LIMIT_MS;
	snprintf(capture.path, sizeof(capture.path), "%s", settings->capture_path);
	for (const struct served_port *port = ports->list; port < ports->list + ports->open_count;
	     port++) {
		for (size_t i = 0; i < port->dpdk.queue_count; i++) {
			struct port_queue queue = port->dpdk.queues[i];
			capture.callbacks[capture.queue_count++] = (struct callbacks){
				queue,
				rte_eth_add_rx_callback(queue.port_id, queue.queue_id,
							record_received, NULL),
				rte_eth_add_tx_callback(queue.port_id, queue.queue_id, record_sent,
							NULL),
			};
		}
	}
	log_info("capturing up to %zu packets", capture.limit);
}

static void remove_callbacks(void) {
	const struct callbacks *end = capture.callbacks + capture.queue_count;
	for (const struct callbacks *each = capture.callbacks; each < end; each++) {
		rte_eth_remove_rx_callback(each->queue.port_id, each->queue.queue_id, each->rx);
		rte_eth_remove_tx_callback(each->queue.port_id, each->queue.queue_id, each->tx);
	}
	// After a grace period no lcore is inside a callback, and every claimed frame is written.
	ASSERT(!thread_is_online());
	urcu_qsbr_synchronize_rcu();
	for (const struct callbacks *each = capture.callbacks; each < end; each++) {
		rte_free((void *)each->rx);
		rte_free((void *)each->tx);
	}
	capture.queue_count = 0;
}

// Frames hold keys and values, so the file is made anew, and only its owner may read it.
static FILE *create_file(const char *path) {
	struct stat old;
	if (lstat(path, &old) == 0 && S_ISREG(old.st_mode))
		unlink(path);
	int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
}

static bool write_frames(size_t count, pcap_t *format) {
	FILE *file = create_file(capture.path);
	pcap_dumper_t *dumper = file != NULL ? pcap_dump_fopen(format, file) : NULL;
	if (dumper == NULL)
		return false;
	for (const struct captured_frame *frame = capture.frames; frame < capture.frames + count;
	     frame++) {
		struct pcap_pkthdr header = {
			.ts = {(time_t)(frame->time_ns / NS_PER_S),
			       (suseconds_t)(frame->time_ns % NS_PER_S / 1000)},
			.caplen = MIN(frame->length, SNAP_BYTES),
			.len = frame->length,
		};
		pcap_dump((u_char *)dumper, &header, (const u_char *)frame->bytes);
	}
	bool written = pcap_dump_flush(dumper) == 0 && !ferror(file);
	pcap_dump_close(dumper);
	return written;
}

void capture_finish_if_due(void) {
	if (capture.frames == NULL ||
	    (capture.claimed < capture.limit && clock_steady_ms() < capture.deadline_ms))
		return;
	remove_callbacks();
	size_t count = MIN(capture.claimed, capture.limit);
	pcap_t *format = pcap_open_dead(DLT_EN10MB, SNAP_BYTES);
	if (format != NULL && write_frames(count, format))
		log_info("wrote %zu packets to %s", count, capture.path);
	else
		log_warning("cannot write %s: %m; name a file that the store's owner may create",
			    capture.path);
	if (format != NULL)
		pcap_close(format);
	free(capture.frames);
	capture.frames = NULL;
}
