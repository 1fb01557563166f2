// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/placement.h"

#include "libmemlane/topology/key_hashes.h"
#include "libmemlane/topology/placed_servers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define POINTS_PER_SERVER 160
#define UNWEIGHTED_POINTS_PER_SERVER 100
#define PHP_BUCKET_COUNT 1024
// Where each unit of weight costs points, and so memory.
#define SMALL_WEIGHT_LIMIT 1000
#define LABEL_LIMIT_BYTES sizeof(((struct ring_member *)NULL)->label)
#define POINT_NAME_BYTES (LABEL_LIMIT_BYTES + sizeof("18446744073709551615"))

// ---- Points on a ring ----

static uint64_t total_weight(const struct ring *ring) {
	uint64_t total = ring->members[0].weight;
	for (size_t i = 1; i < ring->member_count; i++)
		total += ring->members[i].weight;
	return total;
}

static struct span point_name(const struct ring_member *member, size_t number,
			      char storage[POINT_NAME_BYTES]) {
	snprintf(storage, POINT_NAME_BYTES, "%s%zu", member->label, number);
	return span_of(storage);
}

static void add_point(struct ring *ring, uint32_t member, uint32_t position) {
	ring->points[ring->point_count++] = (struct ring_point){position, member};
}

static void add_hashed_points(struct ring *ring, uint32_t member, size_t count,
			      uint32_t (*hash)(struct span text)) {
	char storage[POINT_NAME_BYTES];
	for (size_t number = 0; number < count; number++)
		add_point(ring, member, hash(point_name(&ring->members[member], number, storage)));
}

static size_t find_next_point(const struct ring *ring, const struct hashed_key *key) {
	size_t low = 0;
	for (size_t count = ring->point_count; count > 0; count /= 2)
		low += ring->points[low + count / 2].position < key->position ? count - count / 2
									      : 0;
	return ring->points[low < ring->point_count ? low : 0].member;
}

// ---- ketama ----

// libmemcached and twemproxy compute this in single precision and in this order, which gives each
// of 25 equal servers 39 digests and not 40. To agree with them we must round as they do.
static size_t ketama_count_points(const struct ring *ring, const struct ring_member *member) {
	float share = (float)member->weight / (float)total_weight(ring);
	float points = share * POINTS_PER_SERVER;
	float digests = points / MD5_WORDS * (float)ring->member_count;
	return (size_t)digests * MD5_WORDS;
}

static void ketama_add_points(struct ring *ring, uint32_t member, size_t count) {
	for (size_t number = 0; number < count / MD5_WORDS; number++) {
		char storage[POINT_NAME_BYTES];
		uint32_t words[MD5_WORDS];
		hash_md5_words(point_name(&ring->members[member], number, storage), words);
		for (size_t i = 0; i < MD5_WORDS; i++)
			add_point(ring, member, words[i]);
	}
}

// ---- libmemcached's consistent hashing without weights ----

static size_t unweighted_count_points(UNUSED const struct ring *ring,
				      UNUSED const struct ring_member *member) {
	return UNWEIGHTED_POINTS_PER_SERVER;
}

static void unweighted_add_points(struct ring *ring, uint32_t member, size_t count) {
	add_hashed_points(ring, member, count, hash_one_at_a_time);
}

// ---- PHP's memcache extension ----

// A key hashes to one of some evenly spaced positions.
static uint32_t php_position(struct span key) {
	return hash_crc32(key) % PHP_BUCKET_COUNT * (UINT32_MAX / PHP_BUCKET_COUNT);
}

// The session handler places its first copy as if the key ended in "-0".
static uint32_t php_session_position(struct span key) {
	char text[MEMLANE_KEY_LIMIT_BYTES + sizeof("-0")];
	snprintf(text, sizeof(text), "%.*s-0", SPAN_FORMAT(key));
	return php_position(span_of(text));
}

static size_t php_count_points(UNUSED const struct ring *ring, const struct ring_member *member) {
	return (size_t)member->weight * POINTS_PER_SERVER;
}

static void php_add_points(struct ring *ring, uint32_t member, size_t count) {
	add_hashed_points(ring, member, count, hash_crc32);
}

// ---- Dalli ----

// Dalli takes the last point at or before the key. With every position inverted, that is the first
// point at or after it, so the same search serves.
static uint32_t dalli_position(struct span key) {
	return ~hash_crc32(key);
}

static uint32_t dalli_point_position(struct span name) {
	return ~hash_sha1(name);
}

static size_t dalli_count_points(const struct ring *ring, const struct ring_member *member) {
	return ring->member_count * POINTS_PER_SERVER * member->weight / total_weight(ring);
}

static void dalli_add_points(struct ring *ring, uint32_t member, size_t count) {
	add_hashed_points(ring, member, count, dalli_point_position);
}

// ---- The hash modulo the length of the list ----

static size_t modulo_count_points(UNUSED const struct ring *ring,
				  const struct ring_member *member) {
	return member->weight;
}

// A point is a place in the list.
static void modulo_add_points(struct ring *ring, uint32_t member, size_t count) {
	for (size_t i = 0; i < count; i++)
		add_point(ring, member, (uint32_t)ring->point_count);
}

static size_t find_modulo(const struct ring *ring, const struct hashed_key *key) {
	return ring->points[key->position % ring->point_count].member;
}

// ---- pymemcache's rendezvous hashing ----

// pymemcache hashes a Python string, and of each character only the low byte. In UTF-8 the last
// byte of a character has six of those bits, and the byte before it the other two.
static size_t copy_low_bytes(char *target, struct span key) {
	size_t count = 0;
	for (size_t i = 0; i < MIN(key.length, MEMLANE_KEY_LIMIT_BYTES); i++) {
		uint8_t byte = (uint8_t)key.data[i];
		if ((byte & 0xc0) == 0x80 && count > 0)
			target[count - 1] = (char)((uint8_t)target[count - 1] << 6 | (byte & 0x3f));
		else
			target[count++] = (char)byte;
	}
	return count;
}

// The member whose label, with the key after it, has the highest hash. A tie goes to the label
// that sorts last.
static size_t find_highest_score(const struct ring *ring, const struct hashed_key *key) {
	char text[LABEL_LIMIT_BYTES + MEMLANE_KEY_LIMIT_BYTES];
	size_t key_bytes = copy_low_bytes(text + LABEL_LIMIT_BYTES, key->text);
	size_t best = 0;
	uint32_t best_score = 0;
	for (size_t i = 0; i < ring->member_count; i++) {
		const struct ring_member *member = &ring->members[i];
		char *start = text + LABEL_LIMIT_BYTES - member->label_bytes;
		memcpy(start, member->label, member->label_bytes);
		uint32_t score =
			hash_murmur3((struct span){start, member->label_bytes + key_bytes});
		if (score > best_score ||
		    (score == best_score && strcmp(member->label, ring->members[best].label) > 0)) {
			best = i;
			best_score = score;
		}
	}
	return best;
}

// ---- The table ----

// Histories in spool directories refer to these names, so what a name does must never change.
static const struct placement placements[] = {
	{"ketama", WEIGHT_LIMIT, .omits_default_port = true, .label_end = '-', .position = hash_md5,
	 ketama_count_points, ketama_add_points, find_next_point},
	{"pymemcache", 1, .label_end = '-', .find = find_highest_score},
	{"libmemcached", 1, .position = hash_one_at_a_time, modulo_count_points, modulo_add_points,
	 find_modulo},
	{"libmemcached-consistent", 1, .omits_default_port = true, .label_end = '-',
	 .position = hash_one_at_a_time, unweighted_count_points, unweighted_add_points,
	 find_next_point},
	{"php-memcached-sessions", 1, .omits_default_port = true, .brackets_ipv6 = true,
	 .label_end = '-', .unhashed_prefix = "memc.sess.key.", .position = hash_one_at_a_time,
	 unweighted_count_points, unweighted_add_points, find_next_point},
	{"php-memcache", SMALL_WEIGHT_LIMIT, .brackets_ipv6 = true, .label_end = '-',
	 .position = php_position, php_count_points, php_add_points, find_next_point},
	{"php-memcache-sessions", SMALL_WEIGHT_LIMIT, .brackets_ipv6 = true, .label_end = '-',
	 .position = php_session_position, php_count_points, php_add_points, find_next_point},
	{"dalli", WEIGHT_LIMIT, .label_end = ':', .position = dalli_position, dalli_count_points,
	 dalli_add_points, find_next_point},
	{"gomemcache", SMALL_WEIGHT_LIMIT, .allows_repeats = true, .position = hash_crc32,
	 modulo_count_points, modulo_add_points, find_modulo},
};

const struct placement *placement_ketama(void) {
	return &placements[0];
}

int placement_choose(const char *name, const struct placement **placement, struct error *error) {
	for (size_t i = 0; i < ARRAY_LENGTH(placements); i++) {
		*placement = &placements[i];
		if (name == NULL || strcasecmp(name, placements[i].name) == 0)
			return 0;
	}
	return error_set(error, -EINVAL, "'%.60s' is not a placement; use one of " PLACEMENT_NAMES,
			 name);
}

// ---- Rings of any placement ----

bool ring_add_member(struct ring *ring, const struct ring_member *member) {
	struct ring_member *members =
		reallocarray(ring->members, ring->member_count + 1, sizeof(*members));
	if (members == NULL)
		return false;
	ring->members = members;
	ring->members[ring->member_count++] = *member;
	return true;
}

static void write_label(const struct placement *placement, struct ring_member *member) {
	char port[sizeof(":65535")] = "";
	if (!placement->omits_default_port || member->name.port != MEMCACHED_PORT)
		snprintf(port, sizeof(port), ":%u", member->name.port);
	bool bracketed = placement->brackets_ipv6 && strchr(member->name.host, ':') != NULL;
	snprintf(member->label, sizeof(member->label), bracketed ? "[%s]%s%c" : "%s%s%c",
		 member->name.host, port, placement->label_end);
	member->label_bytes = strlen(member->label);
}

static int compare_points(const void *left_pointer, const void *right_pointer) {
	const struct ring_point *left = left_pointer;
	const struct ring_point *right = right_pointer;
	if (left->position != right->position)
		return left->position < right->position ? -1 : 1;
	return (int)left->member - (int)right->member;
}

bool ring_build(struct ring *ring) {
	const struct placement *placement = ring->placement;
	size_t count = 0;
	for (size_t i = 0; i < ring->member_count; i++) {
		write_label(placement, &ring->members[i]);
		if (placement->count_points != NULL)
			count += placement->count_points(ring, &ring->members[i]);
	}
	if (count == 0)
		return true;
	ring->points = calloc(count, sizeof(*ring->points));
	if (ring->points == NULL)
		return false;
	for (uint32_t i = 0; i < ring->member_count; i++)
		placement->add_points(ring, i, placement->count_points(ring, &ring->members[i]));
	qsort(ring->points, ring->point_count, sizeof(*ring->points), compare_points);
	return true;
}

void ring_free(struct ring *ring) {
	free(ring->members);
	free(ring->points);
}

static struct span hashed_part(const struct placement *placement, struct span key) {
	const char *prefix = placement->unhashed_prefix;
	return prefix != NULL && span_starts_with(key, span_of(prefix))
		       ? span_skip(key, strlen(prefix))
		       : key;
}

const struct ring_member *ring_find(const struct ring *ring, struct hashed_key *key) {
	const struct placement *placement = ring->placement;
	if (ring->member_count == 1)
		return &ring->members[0];
	if (key->placement != placement && placement->position != NULL) {
		key->placement = placement;
		key->position = placement->position(hashed_part(placement, key->text));
	}
	return &ring->members[placement->find(ring, key)];
}
