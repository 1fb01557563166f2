// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The hash functions that other clients place keys with.

#pragma once

#include "common/base/span.h"

#define MD5_WORDS 4

// The digest as little-endian words.
void hash_md5_words(struct span text, uint32_t words[MD5_WORDS]);
// The first of those.
uint32_t hash_md5(struct span text);
// The first big-endian word of the digest.
uint32_t hash_sha1(struct span text);
uint32_t hash_crc32(struct span text);
// Jenkins's hash, with bytes taken as signed, as libmemcached takes them on x86.
uint32_t hash_one_at_a_time(struct span text);
// The 32-bit MurmurHash3 with a seed of 0.
uint32_t hash_murmur3(struct span text);
