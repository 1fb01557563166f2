// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Numbers as decimal text. Every hit has two or three, and printf would cost more than the lookup.

#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

// put_number() may write past a short number's end, but never more than the longest one takes.
#define NUMBER_ROOM_BYTES 20
#define EIGHT_DIGITS 100000000

// The eight digits of a number below EIGHT_DIGITS, one in each byte and the first in the lowest.
// Each step halves all the groups of digits at once, dividing by a multiplication and a shift.
static inline uint64_t spread_digits(uint64_t number) {
	uint64_t fours = number / 10000 | number % 10000 << 32;
	uint64_t hundreds = (fours * 5243 >> 19) & 0x0000007f0000007f;
	uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
	uint64_t tens = (pairs * 103 >> 10) & 0x000f000f000f000f;
	return tens | (pairs - 10 * tens) << 8;
}

// Leaves out the first `skipped` of the eight.
static inline char *put_digits(char *target, uint64_t digits, unsigned skipped) {
	digits = htole64((digits | 0x3030303030303030) >> 8 * skipped);
	memcpy(target, &digits, sizeof(digits));
	return target + sizeof(digits) - skipped;
}

// For a number from 1 to below EIGHT_DIGITS.
static inline char *put_short_number(char *target, uint64_t number) {
	uint64_t digits = spread_digits(number);
	return put_digits(target, digits, (unsigned)__builtin_ctzll(digits) / 8);
}

// For a number from EIGHT_DIGITS up.
static __attribute__((noinline, unused)) char *put_long_number(char *target, uint64_t number) {
	uint64_t high = number / EIGHT_DIGITS;
	if (high < EIGHT_DIGITS)
		target = put_short_number(target, high);
	else
		target = put_digits(put_short_number(target, high / EIGHT_DIGITS),
				    spread_digits(high % EIGHT_DIGITS), 0);
	return put_digits(target, spread_digits(number % EIGHT_DIGITS), 0);
}

// Returns the number's end.
static inline char *put_number(char *target, uint64_t number) {
	static const char pairs[] = "0001020304050607080910111213141516171819"
				    "2021222324252627282930313233343536373839"
				    "4041424344454647484950515253545556575859"
				    "6061626364656667686970717273747576777879"
				    "8081828384858687888990919293949596979899";
	if (number < 10) {
		*target = (char)('0' + number);
		return target + 1;
	}
	if (number < 100)
		return mempcpy(target, pairs + 2 * number, 2);
	return number < EIGHT_DIGITS ? put_short_number(target, number)
				     : put_long_number(target, number);
}
