// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/key_hashes.h"

#include <endian.h>
#include <md5.h>
#include <sha1.h>
#include <zlib.h>

void hash_md5_words(struct span text, uint32_t words[MD5_WORDS]) {
	MD5_CTX context;
	MD5Init(&context);
	MD5Update(&context, (const uint8_t *)text.data, text.length);
	MD5Final((uint8_t *)words, &context);
	for (size_t i = 0; i < MD5_WORDS; i++)
		words[i] = le32toh(words[i]);
}

uint32_t hash_md5(struct span text) {
	uint32_t words[MD5_WORDS];
	hash_md5_words(text, words);
	return words[0];
}

uint32_t hash_sha1(struct span text) {
	uint32_t words[SHA1_DIGEST_LENGTH / sizeof(uint32_t)];
	SHA1_CTX context;
	SHA1Init(&context);
	SHA1Update(&context, (const uint8_t *)text.data, text.length);
	SHA1Final((uint8_t *)words, &context);
	return be32toh(words[0]);
}

uint32_t hash_crc32(struct span text) {
	return (uint32_t)crc32_z(0, (const Bytef *)text.data, text.length);
}

uint32_t hash_one_at_a_time(struct span text) {
	uint32_t hash = 0;
	for (size_t i = 0; i < text.length; i++) {
		hash += (uint32_t)(int8_t)text.data[i];
		hash += hash << 10;
		hash ^= hash >> 6;
	}
	hash += hash << 3;
	hash ^= hash >> 11;
	return hash + (hash << 15);
}

static uint32_t rotate_left(uint32_t word, unsigned bits) {
	return word << bits | word >> (32 - bits);
}

static uint32_t murmur3_block(const char *bytes, size_t count) {
	uint32_t block = 0;
	memcpy(&block, bytes, count);
	return rotate_left(le32toh(block) * 0xcc9e2d51, 15) * 0x1b873593;
}

uint32_t hash_murmur3(struct span text) {
	uint32_t hash = 0;
	struct span rest = text;
	for (; rest.length >= sizeof(hash); rest = span_skip(rest, sizeof(hash)))
		hash = rotate_left(hash ^ murmur3_block(rest.data, sizeof(hash)), 13) * 5 +
		       0xe6546b64;
	hash ^= murmur3_block(rest.data, rest.length) ^ (uint32_t)text.length;
	hash = (hash ^ hash >> 16) * 0x85ebca6b;
	hash = (hash ^ hash >> 13) * 0xc2b2ae35;
	return hash ^ hash >> 16;
}
