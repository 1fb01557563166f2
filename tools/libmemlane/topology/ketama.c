// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/ketama.h"

#include <endian.h>
#include <md5.h>
#include <stdio.h>
#include <stdlib.h>

#define POINTS_PER_SERVER 160
#define POINTS_PER_DIGEST 4

static void digest_words(struct span text, uint32_t words[POINTS_PER_DIGEST]) {
	MD5_CTX context;
	MD5Init(&context);
	MD5Update(&context, (const uint8_t *)text.data, text.length);
	MD5Final((uint8_t *)words, &context);
}

uint32_t ring_position(struct span key) {
	uint32_t words[POINTS_PER_DIGEST];
	digest_words(key, words);
	return le32toh(words[0]);
}

// libmemcached and twemproxy compute this in single precision and in this order, which gives each
// of 25 equal servers 39 digests and not 40. To agree with them we must round as they do.
static unsigned digest_count(uint32_t weight, uint64_t total_weight, size_t member_count) {
	float share = (float)weight / (float)total_weight;
	float points = share * POINTS_PER_SERVER;
	float digests = points / POINTS_PER_DIGEST * (float)member_count;
	return (unsigned)digests;
}

static void add_digest(struct ring *ring, uint32_t member, unsigned number) {
	const struct host_port *name = &ring->members[member].name;
	char text[sizeof(name->host) + sizeof(":65535-4294967295")];
	if (name->port == MEMCACHED_PORT)
		snprintf(text, sizeof(text), "%s-%u", name->host, number);
	else
		snprintf(text, sizeof(text), "%s:%u-%u", name->host, name->port, number);
	uint32_t words[POINTS_PER_DIGEST];
	digest_words(span_of(text), words);
	for (size_t i = 0; i < POINTS_PER_DIGEST; i++)
		ring->points[ring->point_count++] = (struct ring_point){le32toh(words[i]), member};
}

static int compare_points(const void *left_pointer, const void *right_pointer) {
	const struct ring_point *left = left_pointer;
	const struct ring_point *right = right_pointer;
	if (left->position != right->position)
		return left->position < right->position ? -1 : 1;
	return (int)left->member - (int)right->member;
}

bool ring_build(struct ring *ring) {
	uint64_t total_weight = 0;
	for (size_t i = 0; i < ring->member_count; i++)
		total_weight += ring->members[i].weight;
	// Space for one server more than there are allows for rounding in digest_count().
	ring->points = calloc((ring->member_count + 1) * POINTS_PER_SERVER, sizeof(*ring->points));
	if (ring->points == NULL)
		return false;
	for (uint32_t i = 0; i < ring->member_count; i++) {
		unsigned count =
			digest_count(ring->members[i].weight, total_weight, ring->member_count);
		for (unsigned number = 0; number < count; number++)
			add_digest(ring, i, number);
	}
	qsort(ring->points, ring->point_count, sizeof(*ring->points), compare_points);
	return true;
}

void ring_free(struct ring *ring) {
	free(ring->members);
	free(ring->points);
}

const struct ring_member *ring_find(const struct ring *ring, uint32_t position) {
	size_t low = 0;
	for (size_t count = ring->point_count; count > 0; count /= 2)
		low += ring->points[low + count / 2].position < position ? count - count / 2 : 0;
	return &ring->members[ring->points[low < ring->point_count ? low : 0].member];
}
