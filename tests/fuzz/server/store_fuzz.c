// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A damaged store. The input is a list of wounds to a small sound one, which a data plane then
// reads, fsck surveys, and a control plane adopts and works on. None may crash or hang, and a
// store that was adopted must be sound afterwards. The file is made in the working directory.

#include "common/proto/answer.h"
#include "common/store/verify.h"
#include "fuzz/server/rig.h"

#include <fcntl.h>
#include <unistd.h>

#define STORE_PATH "fuzzed.store"
#define KEY_COUNT 200
#define LINES (STORE_MINIMUM_BYTES / CACHE_LINE_BYTES)

// Most of a store is unused, so a wound names a part and then one of its lines that is not zero.
enum part {
	PART_HEADER,
	PART_LANES,
	PART_TABLES,
	PART_INDEX,
	PART_ITEMS,
	PART_COUNT,
};

struct image {
	char bytes[STORE_MINIMUM_BYTES];
	size_t line_counts[PART_COUNT];
	uint32_t lines[PART_COUNT][LINES];
};

struct wound {
	uint8_t part;
	uint8_t kind;
	uint16_t line;
	uint8_t offset;
	uint8_t value[3];
};

static void write_store(const void *bytes, size_t count, off_t offset) {
	int descriptor = open(STORE_PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	EXPECT(descriptor >= 0 && pwrite(descriptor, bytes, count, offset) == (ssize_t)count);
	close(descriptor);
}

static enum part part_of(const struct store *store, uint64_t offset) {
	uint32_t page = (uint32_t)(offset >> store->geometry.page_shift);
	if (offset < store->geometry.lanes_offset)
		return PART_HEADER;
	if (offset < store->geometry.directory_offset)
		return PART_LANES;
	if (page < store->geometry.first_page)
		return PART_TABLES;
	return store->page_table[page].use >= PAGE_OVERFLOW_BUCKETS ? PART_INDEX : PART_ITEMS;
}

static void image_take(struct image *image, const struct store *store) {
	static const char zeros[CACHE_LINE_BYTES];
	memcpy(image->bytes, store->base, sizeof(image->bytes));
	for (uint32_t line = 0; line < LINES; line++) {
		uint64_t offset = (uint64_t)line * CACHE_LINE_BYTES;
		enum part part = part_of(store, offset);
		if (part <= PART_LANES || memcmp(store->base + offset, zeros, sizeof(zeros)) != 0)
			image->lines[part][image->line_counts[part]++] = line;
	}
}

// Keys that crowd one bucket, so that the index has a chain.
static void add_crowd(struct rig *rig) {
	const struct store *store = cache_store(rig->service.cache);
	for (unsigned number = 0, added = 0; added < 3 * BUCKET_SLOTS; number++) {
		char key[16], line[64];
		snprintf(key, sizeof(key), "c%u", number);
		if (index_position(store_hash(store, span_of(key)), INDEX_FIRST_BUCKETS) != 0)
			continue;
		snprintf(line, sizeof(line), "ms %s 1\r\nv\r\n", key);
		rig_run(rig, span_of(line));
		added++;
	}
}

// The hash seed is fixed while the store is empty, so that a finding can be played again.
static void image_make(struct image *image) {
	struct rig rig;
	unlink(STORE_PATH);
	EXPECT(rig_open(&rig, STORE_PATH));
	rig_close(&rig);
	write_store(&(uint64_t){1}, sizeof(uint64_t), offsetof(struct store_header, hash_seed));
	EXPECT(rig_open(&rig, STORE_PATH));
	rig_fill(&rig, KEY_COUNT);
	add_crowd(&rig);
	rig_expect_sound_store(&rig);
	image_take(image, cache_store(rig.service.cache));
	rig_close(&rig);
}

static size_t image_offset(const struct image *image, enum part part, unsigned line,
			   unsigned offset) {
	return (size_t)image->lines[part][line % image->line_counts[part]] * CACHE_LINE_BYTES +
	       offset % CACHE_LINE_BYTES;
}

static void inflict(const struct image *image, const struct wound *wound) {
	enum part part = wound->part % PART_COUNT;
	off_t target = (off_t)image_offset(image, part, wound->line, wound->offset);
	unsigned other_line = wound->value[0] | wound->value[1] << 8;
	size_t source = image_offset(image, part, other_line, wound->value[2]);
	switch (wound->kind % 4) {
	case 0: // one byte
		write_store(wound->value, 1, target);
		break;
	case 1: // a whole field of 32 bits
		write_store(&(int32_t){(int8_t)wound->value[2] * 65536 + (int32_t)other_line}, 4,
			    target & ~3);
		break;
	case 2: // a word from elsewhere in the part, such as another slot
		write_store(image->bytes + (source & ~7UL), 8, target & ~7);
		break;
	default: // a link to a line of the part, which can close a circle
		write_store(&(uint32_t){(uint32_t)(source / CACHE_LINE_BYTES)}, 4, target & ~3);
	}
}

static void append_for_keys(struct buffer *script, const char *front, const char *back,
			    unsigned stride) {
	for (unsigned number = 0; number < KEY_COUNT; number += stride)
		buffer_append_format(script, "%s k%u%s\r\n", front, number, back);
}

static void answer_lines(struct reader *reader, struct span script) {
	static char storage[64 * KIBIBYTE];
	struct request request;
	while (request_parse(script, &request) == PARSE_OK) {
		struct buffer reply = buffer_fixed(storage, sizeof(storage));
		script = span_skip(script, request.line_bytes);
		answer_request(reader, &request, &reply);
	}
	EXPECT(script.length == 0);
}

static void read_as_data_plane(struct span script) {
	struct store store;
	struct error error;
	if (store_attach(&store, STORE_PATH, &error) < 0)
		return;
	struct reader reader;
	reader_init(&reader, &store, &store.lanes[0]);
	answer_lines(&reader, script);
	lane_push_handoff(&store.lanes[0], &(struct handoff_route){0}, SPAN("a hand-off"));
	store_close(&store);
}

static void verify_as_fsck(void) {
	struct store store;
	struct error error;
	if (store_inspect(&store, STORE_PATH, &error) < 0)
		return;
	verify_check(&store, &(struct verify_report){0}, &error);
	store_close(&store);
}

static void work_as_control_plane(struct span reads, struct span writes) {
	struct rig rig;
	if (!rig_open(&rig, STORE_PATH))
		return;
	struct handoff handoff;
	const struct store *store = cache_store(rig.service.cache);
	for (uint32_t lane = 0; lane < store->geometry.lane_count; lane++)
		lane_pop_handoff(&store->lanes[lane], &handoff);
	rig_run(&rig, reads);
	rig_run(&rig, writes);
	rig_tick(&rig);
	rig_fill(&rig, KEY_COUNT / 2);
	rig_expect_sound_store(&rig);
	rig_close(&rig);
}

struct fixture {
	struct image image;
	struct buffer reads, writes;
};

static void fixture_make(struct fixture *fixture) {
	image_make(&fixture->image);
	fixture->reads = fixture->writes = buffer_growing(SIZE_MAX);
	append_for_keys(&fixture->reads, "gets", "", 1);
	append_for_keys(&fixture->reads, "mg", " v c f t s", 3);
	append_for_keys(&fixture->reads, "lease-get", "", 5);
	buffer_append(&fixture->writes, SPAN("stats items\r\nstats hot\r\nstats audit\r\n"));
	append_for_keys(&fixture->writes, "append", " 0 0 1\r\nx", 3);
	append_for_keys(&fixture->writes, "touch", " 5", 4);
	append_for_keys(&fixture->writes, "incr", " 1", 5);
	append_for_keys(&fixture->writes, "delete", "", 7);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	static struct fixture fixture;
	if (fixture.reads.length == 0)
		fixture_make(&fixture);
	write_store(fixture.image.bytes, sizeof(fixture.image.bytes), 0);
	for (struct wound wound; size >= sizeof(wound); size -= sizeof(wound)) {
		memcpy(&wound, data + size - sizeof(wound), sizeof(wound));
		inflict(&fixture.image, &wound);
	}
	read_as_data_plane(buffer_span(&fixture.reads));
	verify_as_fsck();
	work_as_control_plane(buffer_span(&fixture.reads), buffer_span(&fixture.writes));
	unlink(STORE_PATH);
	return 0;
}
