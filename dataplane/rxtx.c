// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "rxtx.h"

#include <rte_ip_frag.h>
#include <rte_net.h>

// Asking a TAP for frames takes a system call, so a silent kernel is asked this often a second.
#define QUIET_PUMPS_PER_S 50000

static bool take_tag(struct rte_mbuf *mbuf, uint16_t vlan) {
	bool tagged =
		(mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) ||
		(mbuf->data_len >= RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN && rte_vlan_strip(mbuf) == 0);
	return tagged && (mbuf->vlan_tci & RTE_ETHER_MAX_VLAN_ID) == vlan;
}

// NULL unless the frame is one whole UDP datagram behind a plain IP header.
static const struct rte_udp_hdr *find_udp(const struct rte_mbuf *mbuf) {
	const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *);
	const struct rte_ipv4_hdr *ipv4 = (const void *)(ethernet + 1);
	const struct rte_ipv6_hdr *ipv6 = (const void *)(ethernet + 1);
	const struct rte_udp_hdr *udp = NULL;
	if (LIKELY(ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
		   ipv4->version_ihl == RTE_IPV4_VHL_DEF && ipv4->next_proto_id == IPPROTO_UDP &&
		   (ipv4->fragment_offset & ~RTE_BE16(RTE_IPV4_HDR_DF_FLAG)) == 0))
		udp = (const void *)(ipv4 + 1);
	else if (ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV6) &&
		 ipv6->proto == IPPROTO_UDP)
		udp = (const void *)(ipv6 + 1);
	bool whole = udp != NULL && rte_pktmbuf_is_contiguous(mbuf) &&
		     (const char *)(udp + 1) <= (const char *)ethernet + mbuf->data_len;
	return whole ? udp : NULL;
}

static bool is_request(const struct border *border, const struct rte_mbuf *mbuf) {
	const struct rte_udp_hdr *udp = find_udp(mbuf);
	return udp != NULL && ntohs(udp->dst_port) >= border->first_udp_port &&
	       ntohs(udp->dst_port) <= border->last_udp_port;
}

// A virtual NIC may pass on a neighbour's packet with only the pseudo-header summed.
static void finish_checksum(struct rte_mbuf *mbuf) {
	struct rte_net_hdr_lens lengths;
	uint32_t layer = rte_net_get_ptype(mbuf, &lengths, RTE_PTYPE_ALL_MASK) & RTE_PTYPE_L4_MASK;
	if (layer != RTE_PTYPE_L4_TCP && layer != RTE_PTYPE_L4_UDP)
		return;
	uint32_t start = (uint32_t)lengths.l2_len + lengths.l3_len;
	size_t field =
		start + (layer == RTE_PTYPE_L4_TCP ? offsetof(struct rte_tcp_hdr, cksum)
						   : offsetof(struct rte_udp_hdr, dgram_cksum));
	uint16_t sum;
	if (field + sizeof(sum) > mbuf->data_len ||
	    rte_raw_cksum_mbuf(mbuf, start, mbuf->pkt_len - start, &sum) < 0)
		return;
	sum = sum != UINT16_MAX ? (uint16_t)~sum : sum;
	memcpy(rte_pktmbuf_mtod_offset(mbuf, char *, field), &sum, sizeof(sum));
}

static void divert(struct exception *exception, struct rte_mbuf *mbuf) {
	if ((mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_NONE)
		finish_checksum(mbuf);
	exception_divert(exception, mbuf);
}

uint16_t border_sift(const struct border *border, struct counters *counters,
		     struct rte_mbuf **mbufs, uint16_t count) {
	for (uint16_t i = 0; i < count; i++)
		prefetch(rte_pktmbuf_mtod(mbufs[i], char *));
	uint16_t kept = 0;
	for (uint16_t i = 0; i < count; i++) {
		bool on_our_lan = border->vlan == 0 || take_tag(mbufs[i], border->vlan);
		if (LIKELY(on_our_lan && is_request(border, mbufs[i]))) {
			mbufs[kept++] = mbufs[i];
		} else if (on_our_lan && border->exception != NULL) {
			divert(border->exception, mbufs[i]);
		} else {
			COUNT(counters, udp_requests);
			COUNT(counters, udp_dropped_foreign);
			rte_pktmbuf_free(mbufs[i]);
		}
	}
	return kept;
}

bool border_has_verified(struct rte_mbuf *const *mbufs, uint16_t count) {
	uint64_t mask = RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK;
	for (uint16_t i = 0; i < count; i++)
		if ((mbufs[i]->ol_flags & mask) !=
		    (RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD))
			return false;
	return true;
}

// Every mbuf here has headroom, and one owner.
static void add_tags(uint16_t vlan, struct rte_mbuf **mbufs, uint16_t count) {
	for (uint16_t i = 0; vlan != 0 && i < count; i++) {
		mbufs[i]->vlan_tci = vlan;
		rte_vlan_insert(&mbufs[i]);
	}
}

// A NIC starts from the pseudo-header's sum. Fragments have been summed already.
static void ask_for_checksum(struct rte_mbuf *mbuf) {
	struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, struct rte_ether_hdr *);
	bool is_ipv4 = ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4);
	void *ip = ethernet + 1;
	if (UNLIKELY(is_ipv4 ? rte_ipv4_frag_pkt_is_fragmented(ip)
			     : ((struct rte_ipv6_hdr *)ip)->proto != IPPROTO_UDP))
		return;
	size_t ip_bytes = is_ipv4 ? sizeof(struct rte_ipv4_hdr) : sizeof(struct rte_ipv6_hdr);
	struct rte_udp_hdr *udp = RTE_PTR_ADD(ip, ip_bytes);
	udp->dgram_cksum = is_ipv4 ? rte_ipv4_phdr_cksum(ip, 0) : rte_ipv6_phdr_cksum(ip, 0);
	mbuf->ol_flags =
		RTE_MBUF_F_TX_UDP_CKSUM | (is_ipv4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6);
	mbuf->tx_offload =
		rte_mbuf_tx_offload(sizeof(*ethernet), ip_bytes, sizeof(*udp), 0, 0, 0, 0);
}

void border_dress(const struct border *border, struct rte_mbuf **mbufs, uint16_t count) {
	for (uint16_t i = 0; border->finishes_checksums && i < count; i++)
		ask_for_checksum(mbufs[i]);
	add_tags(border->vlan, mbufs, count);
}

void border_send_held(const struct border *border, const struct port_queue *queue) {
	struct exception *exception = border->exception;
	if (exception->held_count == 0)
		return;
	uint16_t sent = rte_eth_tx_burst(queue->device, queue->number, exception->held,
					 exception->held_count);
	exception->held_count -= sent;
	for (uint16_t i = 0; i < exception->held_count; i++)
		exception->held[i] = exception->held[i + sent];
}

bool border_pump(const struct border *border, const struct port_queue *queue, uint64_t now_cycles) {
	struct exception *exception = border->exception;
	uint16_t fed = exception_feed_kernel(exception);
	uint16_t drained = 0;
	if (fed > 0 || now_cycles >= exception->due_cycles) {
		drained = exception_drain_kernel(exception);
		add_tags(border->vlan, exception->held, drained);
		exception->due_cycles =
			drained > 0 ? 0 : now_cycles + rte_get_tsc_hz() / QUIET_PUMPS_PER_S;
	}
	border_send_held(border, queue);
	return fed + drained > 0;
}
