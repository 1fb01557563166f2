// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A damaged store. The input is a list of changes to a small sound one, which an lcore then answers
// gets from, fsck verifies, and a control plane adopts and works on. None may crash or hang, and a
// store that was adopted must be sound afterwards. The file is made in the working directory.

#include "common/store/file.h"
#include "common/store/verify.h"
#include "fuzz/server/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <urcu/urcu-qsbr.h>

#define STORE_PATH "fuzzed.store"
#define KEY_COUNT 200
#define LINES (STORE_MINIMUM_BYTES / CACHE_LINE_BYTES)

// Most of a store is unused, so a change names a part and then one of its lines that is not zero.
enum part {
	PART_HEADER,
	PART_LANES,
	PART_TABLES,
	PART_INDEX,
	PART_ITEMS,
	PART_LAYOUT, // the header's lines that say where the parts are, and how they are changing
	PART_COUNT,
};

// The low bits of the input's length say what else the control plane does.
enum choice {
	WRITES_BEFORE_CHECKING = 1, // it may then stop for damage, so it runs in a child
	RESIZES = 2,
};

struct image {
	char bytes[STORE_MINIMUM_BYTES];
	size_t line_counts[PART_COUNT];
	uint32_t lines[PART_COUNT][LINES];
};

struct change {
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
	uint64_t line = offset / CACHE_LINE_BYTES;
	if (line == store_line_of(store, &store->header->layout_number) ||
	    (line >= store_line_of(store, store->header->layouts) &&
	     line <= store_line_of(store, &store->header->lanes_claimed)))
		return PART_LAYOUT;
	if (offset < sizeof(struct store_header))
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

// Keys that all fall in one bucket, so that the index has a chain. Adds a get of each to `reads`.
static void add_colliding_keys(struct rig *rig, struct buffer *reads) {
	const struct store *store = cache_store(rig->service.cache);
	for (unsigned number = 0, added = 0; added < 3 * BUCKET_SLOTS; number++) {
		char key[16], line[64];
		snprintf(key, sizeof(key), "c%u", number);
		if (index_position(store_hash(store, span_of(key)), INDEX_FIRST_BUCKETS) != 0)
			continue;
		snprintf(line, sizeof(line), "ms %s 1\r\nv\r\n", key);
		rig_run(rig, span_of(line));
		buffer_append_format(reads, "get %s\r\n", key);
		added++;
	}
}

// The hash seed is fixed while the store is empty, so that a finding can be played again.
static void image_make(struct image *image, struct buffer *reads) {
	struct rig rig;
	unlink(STORE_PATH);
	EXPECT(rig_open(&rig, STORE_PATH));
	rig_close(&rig);
	write_store(&(uint64_t){1}, sizeof(uint64_t), offsetof(struct store_header, hash_seed));
	EXPECT(rig_open(&rig, STORE_PATH));
	rig_fill(&rig, KEY_COUNT);
	add_colliding_keys(&rig, reads);
	rig_expect_sound_store(&rig);
	image_take(image, cache_store(rig.service.cache));
	rig_close(&rig);
}

static size_t image_offset(const struct image *image, enum part part, unsigned line,
			   unsigned offset) {
	return (size_t)image->lines[part][line % image->line_counts[part]] * CACHE_LINE_BYTES +
	       offset % CACHE_LINE_BYTES;
}

static void apply_change(const struct image *image, const struct change *change) {
	enum part part = change->part % PART_COUNT;
	off_t target = (off_t)image_offset(image, part, change->line, change->offset);
	unsigned other_line = change->value[0] | change->value[1] << 8;
	size_t source = image_offset(image, part, other_line, change->value[2]);
	switch (change->kind % 4) {
	case 0: // one byte
		write_store(change->value, 1, target);
		break;
	case 1: // a whole field of 32 bits
		write_store(&(int32_t){(int8_t)change->value[2] * 65536 + (int32_t)other_line}, 4,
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

// Every key once more, in requests that are longer than one batch of lookups.
static void append_multigets(struct buffer *script) {
	const unsigned line_keys = 40;
	for (unsigned first = 0; first < KEY_COUNT; first += line_keys) {
		buffer_append(script, SPAN("gets"));
		for (unsigned number = first; number < first + line_keys; number++)
			buffer_append_format(script, " k%u", number);
		buffer_append(script, SPAN("\r\n"));
	}
}

// Sends each line as a datagram, in full bursts. Every seventh goes over IPv6.
static void send_lines(struct rig_lcore *lcore, struct span script) {
	struct frame frames[BURST_FRAMES];
	size_t count = 0;
	for (struct request request; request_parse(script, &request) == PARSE_OK;) {
		char datagram[DATAGRAM_LIMIT_BYTES];
		datagram_header_write(datagram, (struct datagram_header){.total = 1});
		memcpy(datagram + DATAGRAM_HEADER_BYTES, script.data, request.line_bytes);
		frames[count] = rig_lcore_frame(
			lcore, count % 7 == 0,
			(struct span){datagram, DATAGRAM_HEADER_BYTES + request.line_bytes});
		script = span_skip(script, request.line_bytes);
		if (++count == BURST_FRAMES || script.length == 0) {
			rig_lcore_serve(lcore, frames, count);
			count = 0;
		}
	}
	EXPECT(script.length == 0);
}

static void read_as_data_plane(struct span script) {
	struct store store;
	struct error error;
	if (store_attach(&store, STORE_PATH, &error) < 0)
		return;
	static struct rig_lcore lcore;
	rig_lcore_init(&lcore, &store);
	urcu_qsbr_register_thread();
	send_lines(&lcore, script);
	urcu_qsbr_unregister_thread();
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

static void settle(struct rig *rig) {
	for (bool more = true; more;) {
		more = cache_tick(rig->worker);
		if (cache_needs_pause(rig->service.cache))
			more = cache_use_pause(rig->worker);
	}
}

static void work_as_control_plane(struct span reads, struct span writes, size_t choices) {
	struct rig rig;
	if (!rig_open_for_rebuild(&rig, STORE_PATH, choices & WRITES_BEFORE_CHECKING))
		return;
	struct handoff handoff;
	const struct store *store = cache_store(rig.service.cache);
	for (uint32_t lane = 0; lane < store->geometry.lane_count; lane++)
		lane_pop_handoff(&store->lanes[lane], &handoff);
	rig_run(&rig, reads);
	rig_run(&rig, writes);
	rig_tick(&rig);
	rig_fill(&rig, KEY_COUNT / 2);
	if (choices & RESIZES)
		rig_run(&rig, SPAN("cache_memlimit 3\r\n"));
	settle(&rig);
	rig_expect_sound_store(&rig);
	rig_close(&rig);
}

// A sanitizer exits with the same status as a stop for damage, but does not mark the store.
static void work_in_child(struct span reads, struct span writes, size_t choices) {
	write_store(&(uint32_t){0}, sizeof(uint32_t), offsetof(struct store_header, is_suspect));
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work_as_control_plane(reads, writes, choices);
		_exit(0);
	}
	int status;
	// libFuzzer's timer interrupts the wait.
	EXPECT(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFEXITED(status));
	if (WEXITSTATUS(status) == 0)
		return;
	struct store store;
	EXPECT(store_inspect(&store, STORE_PATH, &(struct error){0}) == 0);
	EXPECT(store.header->is_suspect);
	store_close(&store);
}

struct fixture {
	struct image image;
	struct buffer reads, writes;
};

static void fixture_make(struct fixture *fixture) {
	fixture->reads = fixture->writes = buffer_growing(SIZE_MAX);
	image_make(&fixture->image, &fixture->reads);
	append_for_keys(&fixture->reads, "get", "", 1);
	append_multigets(&fixture->reads);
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
	for (struct change change; size >= sizeof(change); size -= sizeof(change)) {
		memcpy(&change, data + size - sizeof(change), sizeof(change));
		apply_change(&fixture.image, &change);
	}
	read_as_data_plane(buffer_span(&fixture.reads));
	verify_as_fsck();
	struct span reads = buffer_span(&fixture.reads), writes = buffer_span(&fixture.writes);
	if (size & WRITES_BEFORE_CHECKING)
		work_in_child(reads, writes, size);
	else
		work_as_control_plane(reads, writes, size);
	unlink(STORE_PATH);
	return 0;
}
