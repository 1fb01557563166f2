// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "fuzz/server/rig.h"

#include "common/store/verify.h"

#define LONG_REPLY_FRAMES (3 * howmany(REPLY_LIMIT_BYTES, DATAGRAM_BODY_BYTES))
// No input of a fuzzer's size needs this many turns, so a session that takes them is spinning.
#define TURN_LIMIT 1000000

static void no_facts(void *server UNUSED, const struct stat_writer *sink UNUSED) {
}

static struct cache_settings small_settings(const char *path, struct stats *stats) {
	return (struct cache_settings){
		.store_path = path,
		.size_bytes = STORE_MINIMUM_BYTES,
		.value_limit_bytes = 64 * KIBIBYTE,
		.smallest_chunk_bytes = CACHE_LINE_BYTES,
		.growth_factor = 1.5,
		.lease_s = 10,
		.stale_s = 10,
		.plan = {.named_count = 1,
			 .pools = {{.name = "wildcard"},
				   {.name = "kept",
				    .share_bytes = 256 * KIBIBYTE,
				    .refuse_when_full = true,
				    .value_limit_bytes = 5000}},
			 .prefix_count = 1,
			 .prefixes = {{1, 2, "k7"}}},
		.on_eviction = stats_note_evicted,
		.eviction_context = stats,
	};
}

bool rig_open(struct rig *rig, const char *path) {
	return rig_open_for_rebuild(rig, path, false);
}

bool rig_open_for_rebuild(struct rig *rig, const char *path, bool rebuilds_later) {
	struct stats *stats = stats_create();
	EXPECT(stats != NULL);
	*rig = (struct rig){.settings = small_settings(path, stats), .service.stats = stats};
	rig->settings.rebuild_first_limit_bytes = rebuilds_later;
	struct error error;
	if (cache_open(&rig->settings, &rig->service.cache, &error) < 0) {
		stats_destroy(stats);
		return false;
	}
	stats_start(stats, rig->service.cache,
		    &(struct server_stats_hooks){no_facts, no_facts, no_facts, NULL});
	rig->worker = cache_worker_join(rig->service.cache);
	EXPECT(rig->worker != NULL);
	return true;
}

void rig_close(struct rig *rig) {
	cache_worker_leave(rig->worker);
	cache_close(rig->service.cache);
	stats_destroy(rig->service.stats);
}

char *exact_copy(struct span bytes) {
	char *copy = malloc(MAX(bytes.length, 1));
	EXPECT(copy != NULL);
	return bytes.length > 0 ? memcpy(copy, bytes.data, bytes.length) : copy;
}

static struct session_outcome take_turn(struct rig *rig, struct session *session,
					struct span received, const struct delivery *delivery,
					bool refuse) {
	char *copy = exact_copy(received);
	struct span input = {copy, received.length};
	struct buffer output = buffer_growing(delivery->output_limit_bytes);
	cache_worker_begin(rig->worker);
	struct session_outcome outcome =
		refuse ? session_refuse(session, input, &output)
		       : session_run(session, input, &output, delivery->turn);
	cache_worker_end(rig->worker);
	EXPECT(outcome.consumed_bytes <= input.length);
	buffer_free(&output);
	free(copy);
	return outcome;
}

void rig_converse(struct rig *rig, struct span input, const struct delivery *delivery) {
	struct session *session = session_create(&rig->service, rig->worker, delivery->datagrams);
	EXPECT(session != NULL);
	struct session_outcome outcome = {.status = SESSION_NEEDS_INPUT};
	size_t held_bytes = 0; // of the front of `input`, which has arrived
	for (size_t turns = 0; outcome.status != SESSION_CLOSED; turns++) {
		EXPECT(turns < TURN_LIMIT);
		bool needs_input = outcome.status == SESSION_NEEDS_INPUT;
		bool refuse = needs_input && held_bytes >= delivery->input_limit_bytes;
		if (needs_input && !refuse) {
			if (held_bytes == input.length)
				break;
			held_bytes += MIN(delivery->piece_bytes, input.length - held_bytes);
		}
		outcome = take_turn(rig, session, (struct span){input.data, held_bytes}, delivery,
				    refuse);
		input = span_skip(input, outcome.consumed_bytes);
		held_bytes -= outcome.consumed_bytes;
		if (outcome.status == SESSION_NEEDS_INPUT && outcome.wanted_bytes > 0)
			EXPECT(outcome.wanted_bytes > held_bytes);
	}
	session_destroy(session);
}

void rig_run(struct rig *rig, struct span input) {
	rig_converse(rig, input,
		     &(struct delivery){SIZE_MAX, SIZE_MAX, SIZE_MAX, {SIZE_MAX, 64}, false});
}

static void append_write(struct buffer *script, unsigned number) {
	static const char *const flags[] = {"", "T30", "F7 T9000", "F9000000000", "V5", "E77"};
	size_t value_bytes = number % 61 == 3 ? 9000 : number % 17 == 2 ? 1500 : number % 40;
	buffer_append_format(script, "ms k%u %zu %s\r\n%.*d\r\n", number, value_bytes,
			     flags[number % ARRAY_LENGTH(flags)], (int)value_bytes, 0);
}

void rig_fill(struct rig *rig, unsigned count) {
	struct buffer script = buffer_growing(SIZE_MAX);
	for (unsigned number = 0; number < count; number++)
		append_write(&script, number);
	buffer_append(&script,
		      SPAN("delete k10\r\nlease-get k10\r\ndelete k11 9000\r\n"
			   "md k12 V9 T9000\r\nmd k13 I\r\ndelete k14\r\nmg k14 N9000\r\n"));
	EXPECT(script.data != NULL && !script.overflowed);
	rig_run(rig, buffer_span(&script));
	buffer_free(&script);
}

void rig_tick(struct rig *rig) {
	cache_tick(rig->worker);
	stats_tick(rig->service.stats);
}

void rig_expect_sound_store(const struct rig *rig) {
	struct verify_report report = {0};
	struct error error;
	EXPECT(verify_check(cache_store(rig->service.cache), &report, &error) == 0);
	EXPECT(verify_damage(&report) == 0);
}

// Whatever we send is a sound datagram to an allowed client, which could not start a loop.
static void expect_sound_reply(const struct udp_service *service, struct span frame) {
	struct packet reply;
	EXPECT(packet_parse(frame, &reply) == PACKET_UDP);
	EXPECT(reply.source.port == service->port && reply.destination.port != 0);
	EXPECT(network_list_contains(&service->acl.allowed, &reply.destination.address));
	EXPECT(!network_list_contains(&service->acl.broadcasts, &reply.destination.address));
	EXPECT(reply.payload.length > DATAGRAM_HEADER_BYTES);
	EXPECT(reply.payload.length <= DATAGRAM_LIMIT_BYTES);
	EXPECT(datagram_header_read(reply.payload.data).total > 1 ||
	       !request_may_start(udp_request_of(reply.payload).body));
}

static void send_long_reply(void *context, const struct long_reply *reply) {
	struct responder *responder = context;
	EXPECT(reply->text.length <= REPLY_LIMIT_BYTES);
	size_t count = long_reply_frame_count(reply);
	struct frame frames[LONG_REPLY_FRAMES];
	EXPECT(count <= LONG_REPLY_FRAMES);
	for (size_t i = 0; i < count; i++)
		frames[i].data = malloc(FRAME_CAPACITY_BYTES);
	long_reply_write(reply, &(uint32_t){0}, frames);
	for (size_t i = 0; i < count; i++) {
		EXPECT(frames[i].length <= ETH_HLEN + reply->mtu_bytes);
		if (count == datagram_count(reply->text.length))
			expect_sound_reply(responder->service,
					   (struct span){frames[i].data, frames[i].length});
		free(frames[i].data);
	}
	COUNT(responder->reader.counters, udp_answered_dataplane);
}

void rig_lcore_init(struct rig_lcore *lcore, const struct store *store) {
	struct udp_service *service = &lcore->service;
	struct udp_settings settings = {.reply_limit_bytes = REPLY_LIMIT_BYTES, .key_limit = 50};
	struct error error;
	*service = (struct udp_service){.port = htons(11211), .silence_limit_ms = UINT64_MAX};
	EXPECT(network_list_parse(&service->addresses, "10.0.0.1/24,fd00::1/64", &error) == 0);
	EXPECT(udp_acl_init(&service->acl, &settings, &service->addresses, &error) == 0);
	path_mtus_init(&service->mtus, ETH_DATA_LEN, &service->addresses);
	// One for the process, since a fuzzer starts a new lcore for each input.
	static struct responder_memory *memory;
	if (memory == NULL)
		EXPECT((memory = responder_memory_create()) != NULL);
	lcore->responder = (struct responder){
		.service = service,
		.memory = memory,
		.send_long_reply = send_long_reply,
		.context = &lcore->responder,
	};
	reader_init(&lcore->responder.reader, store, &store->lanes[0]);
}

char *rig_frame_memory(size_t length) {
	char *data = calloc(1, MAX(length + FRAME_SLACK_BYTES, FRAME_CAPACITY_BYTES));
	EXPECT(data != NULL);
	return data;
}

struct frame rig_lcore_frame(const struct rig_lcore *lcore, bool is_ipv6, struct span datagram) {
	struct endpoint server = {lcore->service.addresses.networks[is_ipv6].address,
				  .port = lcore->service.port};
	struct endpoint client = {server.address, .port = htons(40000)};
	client.address.s6_addr[15]++;
	size_t header_bytes = packet_header_bytes(&server);
	char *data = rig_frame_memory(header_bytes + datagram.length);
	memcpy(data + header_bytes, datagram.data, datagram.length);
	return (struct frame){data, packet_seal(data, &client, &server, datagram.length)};
}

void rig_lcore_serve(struct rig_lcore *lcore, struct frame *frames, size_t count) {
	struct responder *responder = &lcore->responder;
	responder_serve(responder, frames, count);
	for (size_t i = 0; i < count; i++) {
		if (frames[i].length > 0) {
			expect_sound_reply(&lcore->service,
					   (struct span){frames[i].data, frames[i].length});
			COUNT(responder->reader.counters, udp_answered_dataplane);
		}
		free(frames[i].data);
	}
}
