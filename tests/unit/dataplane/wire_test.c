// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Headers, checksums, networks and the throttle.

#include "common/base/random.h"
#include "common/net/acl.h"
#include "common/net/packet.h"
#include "common/topology/cpus.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static struct network_list networks_of(const char *text) {
	struct network_list list = {0};
	struct error error;
	assert_int_equal(network_list_parse(&list, text, &error), 0);
	return list;
}

static struct in6_addr address_of(const char *text) {
	return networks_of(text).networks[0].address;
}

static uint16_t plain_checksum(const uint8_t *bytes, size_t length) {
	uint32_t sum = 0;
	for (size_t i = 0; i < length; i++)
		sum += (uint32_t)bytes[i] << (i % 2 == 0 ? 8 : 0);
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)sum;
}

static void checksum_matches_the_definition(UNUSED void **state) {
	uint64_t seed = 1;
	uint8_t bytes[ETH_DATA_LEN + WIDE_BLOCK_BYTES];
	char copy[sizeof(bytes)];
	for (size_t length = 1; length <= ETH_DATA_LEN; length++) {
		// Every third is all ones, for the most carries.
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = length % 3 == 0 ? 0xff : (uint8_t)random_next(&seed);
		uint64_t sums[] = {
			checksum_add_bytes(0, bytes, length), checksum_of_padded(bytes, length),
			checksum_copy_padded(memset(copy, 0, sizeof(copy)), (char *)bytes, length)};
		for (size_t i = 0; i < ARRAY_LENGTH(sums); i++)
			assert_int_equal(ntohs(checksum_fold(sums[i])),
					 plain_checksum(bytes, length));
		assert_memory_equal(copy, bytes, length);
		// What lies behind a reply's text may be another client's value.
		assert_int_equal(copy[length], 0);
	}
}

static size_t seal_text(char *frame, const char *source, const char *destination,
			struct span text) {
	struct endpoint from = {address_of(source), htons(4000), {{2, 0, 0, 0, 0, 1}}};
	struct endpoint to = {address_of(destination), htons(11211), {{2, 0, 0, 0, 0, 2}}};
	memcpy(frame + packet_header_bytes(&from), text.data, text.length);
	return packet_seal(frame, &from, &to, text.length);
}

static void assert_damage_is_seen(const char *source, const char *destination, size_t first_byte) {
	char frame[128] = "";
	size_t length = seal_text(frame, source, destination, SPAN("a payload"));
	struct packet packet;
	assert_int_equal(packet_parse((struct span){frame, length + 9}, &packet), PACKET_UDP);
	assert_true(span_equal(packet.payload, SPAN("a payload")));
	assert_string_equal(address_format(&packet.source.address).text, source);
	for (size_t cut = 0; cut < length; cut++)
		assert_int_equal(packet_parse((struct span){frame, cut}, &packet),
				 PACKET_MALFORMED);
	for (size_t bit = 8 * first_byte; bit < 8 * length; bit++) {
		((uint8_t *)frame)[bit / 8] ^= 1 << bit % 8;
		assert_int_not_equal(packet_parse((struct span){frame, length}, &packet),
				     PACKET_UDP);
		((uint8_t *)frame)[bit / 8] ^= 1 << bit % 8;
	}
}

static void a_cut_or_flipped_packet_is_refused(UNUSED void **state) {
	assert_damage_is_seen("192.0.2.2", "192.0.2.1", ETH_HLEN);
	// No checksum covers the first fields of an IPv6 header.
	assert_damage_is_seen("2001:db8::2", "2001:db8::1", ETH_HLEN + 8);
}

static void a_checksum_is_never_written_as_zero(UNUSED void **state) {
	struct endpoint host = {.address = address_of("2001:db8::1")};
	char frame[128];
	struct packet packet;
	for (uint32_t word = 0; word <= UINT16_MAX; word++) {
		memcpy(frame + packet_header_bytes(&host), &word, sizeof(word));
		size_t length = packet_seal(frame, &host, &host, sizeof(word));
		assert_int_equal(packet_parse((struct span){frame, length}, &packet), PACKET_UDP);
	}
}

static bool holds(const char *networks, const char *member) {
	struct network_list list = networks_of(networks);
	struct in6_addr address = address_of(member);
	return network_list_contains(&list, &address);
}

static void networks_hold_their_own_family_and_prefix(UNUSED void **state) {
	assert_true(holds("10.1.2.3/9", "10.127.255.255"));
	assert_false(holds("10.1.2.3/9", "10.128.0.0"));
	assert_true(holds("10.0.0.1, FD00::/8", "fdff::1"));
	assert_false(holds("10.0.0.1", "10.0.0.2"));
	assert_true(holds("0.0.0.0/0", "203.0.113.9"));
	assert_false(holds("0.0.0.0/0", "2001:db8::1"));
	assert_false(holds("::/0", "203.0.113.9"));
}

static void bad_networks_and_cpu_lists_are_refused(UNUSED void **state) {
	struct error error;
	const char *networks[] = {"",       "10.0.0/8", "10.0.0.0/", "10.0.0.0/33",
				  "::/129", "::/-1",    "x"};
	for (size_t i = 0; i < ARRAY_LENGTH(networks); i++)
		assert_true(network_list_parse(&(struct network_list){0}, networks[i], &error) < 0);
	struct cpu_list list;
	const char *cpus[] = {"", ",", "0,", "-1", "1-0", "0x1", "0-99999999999"};
	for (size_t i = 0; i < ARRAY_LENGTH(cpus); i++)
		assert_true(cpu_list_parse(&list, cpus[i], &error) < 0);
	assert_int_equal(cpu_list_parse(&list, "0-0,0", &error), 0);
	assert_int_equal(list.count, 2);
}

static void no_allow_list_admits_a_group_address(UNUSED void **state) {
	struct udp_settings settings = {.allow = {1, {"0.0.0.0/0,::/0"}}};
	struct network_list own = networks_of("192.0.2.1/25,198.51.100.0/31");
	struct counters counters = {0};
	struct udp_acl acl;
	struct error error;
	assert_int_equal(udp_acl_init(&acl, &settings, &own, &error), 0);
	struct network_list groups =
		networks_of("192.0.2.127,255.255.255.255,239.1.1.1,0.0.0.0,::,ff02::1");
	struct network_list hosts = networks_of("192.0.2.255,198.51.100.1,223.1.1.1,fe80::1");
	for (size_t i = 0; i < groups.count; i++)
		assert_false(udp_acl_admit_source(&acl, &counters, &groups.networks[i].address));
	for (size_t i = 0; i < hosts.count; i++)
		assert_true(udp_acl_admit_source(&acl, &counters, &hosts.networks[i].address));
	udp_acl_free(&acl);
}

static void a_throttled_source_gets_its_rate_and_one_second(UNUSED void **state) {
	struct throttle *throttle = throttle_create(100000);
	struct in6_addr source = address_of("192.0.2.2");
	uint64_t drawn_bytes = 0;
	for (uint64_t now_ms = 5000; now_ms <= 15000; now_ms++)
		for (; throttle_allows(throttle, &source, now_ms); drawn_bytes += 700)
			throttle_charge(throttle, &source, now_ms, 700);
	assert_in_range(drawn_bytes, 1100000, 1100700);
	free(throttle);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(checksum_matches_the_definition),
		cmocka_unit_test(a_cut_or_flipped_packet_is_refused),
		cmocka_unit_test(a_checksum_is_never_written_as_zero),
		cmocka_unit_test(networks_hold_their_own_family_and_prefix),
		cmocka_unit_test(bad_networks_and_cpu_lists_are_refused),
		cmocka_unit_test(no_allow_list_admits_a_group_address),
		cmocka_unit_test(a_throttled_source_gets_its_rate_and_one_second),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
