// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "exception.h"

#include "common/base/log.h"
#include "common/store/counters.h"
#include "common/topology/ip.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define RING_FRAMES 1024
#define VHOST_PATH "/dev/vhost-net"

static int add_address(const char *name, const struct network *network, struct error *error) {
	bool is_ipv4 = address_is_ipv4(&network->address);
	return run_ip(error, "address replace %s/%d dev %s%s",
		      address_format(&network->address).text, network_prefix_bits(network), name,
		      is_ipv4 ? "" : " nodad");
}

static int open_tap(struct exception *exception, const struct port_plan *plan,
		    const struct port *port, struct error *error) {
	struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
	memcpy(request.ifr_name, exception->name, IFNAMSIZ);
	exception->tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (exception->tap < 0 || ioctl(exception->tap, TUNSETIFF, &request) < 0)
		return error_set(error, -errno,
				 "cannot open %s: %m; is another data plane running?",
				 exception->name);
	// virtio-user may have left offloads on.
	ioctl(exception->tap, TUNSETOFFLOAD, 0);
	exception->queue.pool = port_pool_create(plan, exception->name,
						 rte_eth_dev_socket_id(port->queues[0].device));
	return exception->queue.pool != NULL
		       ? 0
		       : error_set(error, -ENOMEM, "no memory for the exception port's buffers");
}

static int open_virtio_user(struct exception *exception, struct port_plan plan, size_t position,
			    const char *mac, struct error *error) {
	char device[128];
	snprintf(device, sizeof(device),
		 "virtio_user%zu,path=" VHOST_PATH ",queue_size=%d,iface=%s,mac=%s", position,
		 RING_FRAMES, exception->name, mac);
	plan.vdev = device;
	struct port port;
	int status = port_open(&port, &plan, error);
	exception->queue = port.queues[0];
	return status;
}

static bool wants_virtio_user(uint64_t choice) {
	if (choice != EXCEPTION_AUTO)
		return choice == EXCEPTION_VIRTIO_USER;
	int vhost = open(VHOST_PATH, O_RDWR | O_CLOEXEC);
	return vhost >= 0 && close(vhost) == 0;
}

int exception_open(struct exception *exception, const struct polling_settings *settings,
		   const struct layout *layout, size_t position, const struct port *port,
		   struct error *error) {
	*exception = (struct exception){.tap = -1};
	char *name = exception->name;
	snprintf(name, IFNAMSIZ, EXCEPTION_NAME_FORMAT, position % PORT_LIMIT);
	char mac[RTE_ETHER_ADDR_FMT_SIZE];
	rte_ether_format_addr(mac, sizeof(mac), &port->mac);
	struct port_plan plan = {.queue_count = 1,
				 .mbuf_count = EXCEPTION_MBUFS,
				 .mtu_bytes = (uint16_t)settings->mtu_bytes};
	exception->to_kernel = rte_ring_create(
		name, RING_FRAMES, rte_eth_dev_socket_id(port->queues[0].device), RING_F_SC_DEQ);
	if (exception->to_kernel == NULL)
		return error_set(error, -ENOMEM, "no memory for the exception port's ring");
	int status = if_nametoindex(name) == 0 ? run_ip(error, "tuntap add %s mode tap", name) : 0;
	if (status == 0)
		status = wants_virtio_user(settings->exception)
				 ? open_virtio_user(exception, plan, position, mac, error)
				 : open_tap(exception, &plan, port, error);
	if (status == 0)
		status = run_ip(error, "link set %s address %s mtu %u up", name, mac,
				plan.mtu_bytes);
	const struct network_list *addresses = &layout->ports[position].addresses;
	for (size_t i = 0; i < addresses->count && status == 0; i++)
		status = add_address(name, &addresses->networks[i], error);
	if (status == 0)
		log_info("the kernel reaches %s as %s, through %s", layout->ports[position].name,
			 name, exception->tap < 0 ? "virtio-user" : "a TAP");
	return status;
}

static void count_drops(struct exception *exception, uint64_t count) {
	atomic_fetch_add_explicit(&exception->status->exception_drops, count, memory_order_relaxed);
}

bool exception_has_room(const struct exception *exception) {
	return rte_ring_count(exception->to_kernel) < RING_FRAMES / 2;
}

void exception_divert(struct exception *exception, struct rte_mbuf *mbuf) {
	mbuf->ol_flags = 0;
	if (rte_ring_mp_enqueue(exception->to_kernel, mbuf) == 0)
		return;
	rte_pktmbuf_free(mbuf);
	count_drops(exception, 1);
}

// Returns how many frames the kernel took, which it has freed.
static uint16_t write_tap(int tap, struct rte_mbuf **mbufs, uint16_t count) {
	uint16_t sent = 0;
	while (sent < count && rte_pktmbuf_linearize(mbufs[sent]) == 0 &&
	       write(tap, rte_pktmbuf_mtod(mbufs[sent], char *), mbufs[sent]->data_len) >= 0)
		rte_pktmbuf_free(mbufs[sent++]);
	return sent;
}

uint16_t exception_feed_kernel(struct exception *exception) {
	struct rte_mbuf *mbufs[EXCEPTION_BURST];
	uint16_t count = (uint16_t)rte_ring_sc_dequeue_burst(exception->to_kernel, (void **)mbufs,
							     EXCEPTION_BURST, NULL);
	if (count == 0)
		return 0;
	uint16_t sent = exception->tap >= 0
				? write_tap(exception->tap, mbufs, count)
				: rte_eth_tx_burst(exception->queue.device, 0, mbufs, count);
	rte_pktmbuf_free_bulk(mbufs + sent, count - sent);
	counter_add(&exception->status->to_kernel, sent);
	count_drops(exception, count - sent);
	return count;
}

static uint16_t read_tap(struct exception *exception) {
	uint16_t count = 0;
	for (struct rte_mbuf *mbuf; count < EXCEPTION_BURST &&
				    (mbuf = rte_pktmbuf_alloc(exception->queue.pool)) != NULL;) {
		ssize_t length = read(exception->tap, rte_pktmbuf_mtod(mbuf, char *),
				      rte_pktmbuf_tailroom(mbuf));
		if (length <= 0 || rte_pktmbuf_append(mbuf, (uint16_t)length) == NULL) {
			rte_pktmbuf_free(mbuf);
			break;
		}
		exception->held[count++] = mbuf;
	}
	return count;
}

uint16_t exception_drain_kernel(struct exception *exception) {
	if (exception->held_count > 0)
		return 0;
	exception->held_count = exception->tap >= 0
					? read_tap(exception)
					: rte_eth_rx_burst(exception->queue.device, 0,
							   exception->held, EXCEPTION_BURST);
	counter_add(&exception->status->from_kernel, exception->held_count);
	return exception->held_count;
}
