// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stress/chaos/value.h"

#include "common/base/random.h"

#define HIGH_BITS 0x8080808080808080
#define FIELD_BYTES 4
#define DELETE_ODDS 6

void key_append(struct buffer *output, uint32_t key) {
	buffer_append(output, key_is_kept(key) ? SPAN("kept:") : SPAN("loose:"));
	buffer_append_unsigned(output, key);
}

bool key_has_name(uint32_t key, struct span name) {
	char storage[32];
	struct buffer expected = buffer_fixed(storage, sizeof(storage));
	key_append(&expected, key);
	return span_equal(buffer_span(&expected), name);
}

static uint64_t digest(uint32_t key, uint32_t version) {
	uint64_t state = (uint64_t)key << 32 | version;
	return random_next(&state);
}

bool version_is_delete(uint32_t key, uint32_t version) {
	return version == 0 || digest(key, version) % DELETE_ODDS == 0;
}

// Flags of 0 take no space in an item, so both layouts occur.
uint32_t version_flags(uint32_t key, uint32_t version) {
	return version % 2 == 0 ? 0 : (uint32_t)(digest(key, version) >> 32);
}

// Seven bits to a byte.
static void field_write(char *target, uint32_t number) {
	for (int i = 0; i < FIELD_BYTES; i++)
		target[i] = (char)(number >> 7 * i | 0x80);
}

static uint32_t field_read(const char *source) {
	uint32_t number = 0;
	for (int i = 0; i < FIELD_BYTES; i++)
		number |= (uint32_t)(source[i] & 0x7f) << 7 * i;
	return number;
}

static void header_write(char *target, uint32_t key, uint32_t version, size_t length) {
	field_write(target, version);
	field_write(target + FIELD_BYTES, key);
	field_write(target + 2 * FIELD_BYTES, (uint32_t)length);
}

void value_append(struct buffer *output, uint32_t key, uint32_t version, size_t length) {
	char *target = buffer_extend(output, length);
	if (target == NULL)
		return;
	header_write(target, key, version, length);
	uint64_t state = digest(key, version);
	uint64_t word;
	size_t done = VALUE_HEADER_BYTES;
	for (; word = random_next(&state) | HIGH_BITS, done + sizeof(word) <= length;
	     done += sizeof(word))
		memcpy(target + done, &word, sizeof(word));
	memcpy(target + done, &word, length - done);
}

uint32_t value_version(uint32_t key, struct span value) {
	if (value.length < VALUE_HEADER_BYTES)
		return 0;
	uint32_t version = field_read(value.data);
	char header[VALUE_HEADER_BYTES];
	header_write(header, key, version, value.length);
	bool whole = memcmp(value.data, header, sizeof(header)) == 0;
	uint64_t state = digest(key, version);
	uint64_t word;
	for (value = span_skip(value, sizeof(header));
	     word = random_next(&state) | HIGH_BITS, value.length >= sizeof(word);
	     value = span_skip(value, sizeof(word)))
		whole &= memcmp(value.data, &word, sizeof(word)) == 0;
	return whole && memcmp(value.data, &word, value.length) == 0 ? version : 0;
}
