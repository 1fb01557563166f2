// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/column.h"

#include <inttypes.h>
#include <mysql.h>
#include <time.h>

// MariaDB's own types, which the connector's header leaves out.
#define TYPE_BLOB_COMPRESSED 140
#define TYPE_VARCHAR_COMPRESSED 141

// A DECIMAL is stored in groups of nine digits, with a shorter group at either end.
#define GROUP_DIGITS 9
#define DECIMAL_DIGIT_LIMIT 81

static size_t digit_bytes(unsigned digits) {
	static const uint8_t partial[GROUP_DIGITS] = {0, 1, 1, 2, 2, 3, 3, 4, 4};
	return digits / GROUP_DIGITS * 4 + partial[digits % GROUP_DIGITS];
}

// CHAR, ENUM and SET share one type code, and the metadata's first byte has the real one. Bits 4
// and 5 are set in all three, so that byte uses them for the top of a CHAR's length, inverted.
static bool describe_string(struct column *column, struct cursor *metadata) {
	unsigned first = (unsigned)cursor_le(metadata, 1);
	column->size = (uint16_t)(cursor_le(metadata, 1) | (~first & 0x30) << 4);
	column->type = (uint8_t)(first | 0x30);
	if (column->type == MYSQL_TYPE_STRING)
		column->prefix_bytes = column->size > UINT8_MAX ? 2 : 1;
	return column->type == MYSQL_TYPE_STRING || column->type == MYSQL_TYPE_ENUM ||
	       column->type == MYSQL_TYPE_SET;
}

static bool describe_time(struct column *column, unsigned whole_bytes, struct cursor *metadata) {
	column->scale = (uint8_t)cursor_le(metadata, 1);
	column->size = (uint16_t)(whole_bytes + (column->scale + 1) / 2);
	return column->scale <= 6;
}

bool column_describe(struct column *column, uint8_t type, struct cursor *metadata) {
	static const uint8_t fixed_bytes[UINT8_MAX + 1] = {
		[MYSQL_TYPE_TINY] = 1, [MYSQL_TYPE_SHORT] = 2,     [MYSQL_TYPE_INT24] = 3,
		[MYSQL_TYPE_LONG] = 4, [MYSQL_TYPE_LONGLONG] = 8,  [MYSQL_TYPE_YEAR] = 1,
		[MYSQL_TYPE_DATE] = 3, [MYSQL_TYPE_TIMESTAMP] = 4, [MYSQL_TYPE_DATETIME] = 8,
		[MYSQL_TYPE_TIME] = 3,
	};
	*column = (struct column){
		.name = SPAN(""), .labels = SPAN(""), .type = type, .size = fixed_bytes[type]};
	switch (type) {
	case MYSQL_TYPE_FLOAT:
	case MYSQL_TYPE_DOUBLE:
		column->size = (uint16_t)cursor_le(metadata, 1);
		return true;
	case MYSQL_TYPE_BIT:
		column->size = cursor_le(metadata, 1) != 0;
		column->size += (uint16_t)cursor_le(metadata, 1);
		return true;
	case MYSQL_TYPE_NEWDECIMAL:
		column->size = (uint16_t)cursor_le(metadata, 1);
		column->scale = (uint8_t)cursor_le(metadata, 1);
		return column->scale <= column->size && column->size <= DECIMAL_DIGIT_LIMIT;
	case MYSQL_TYPE_TIME2:
		return describe_time(column, 3, metadata);
	case MYSQL_TYPE_TIMESTAMP2:
		return describe_time(column, 4, metadata);
	case MYSQL_TYPE_DATETIME2:
		return describe_time(column, 5, metadata);
	case MYSQL_TYPE_VARCHAR:
	case TYPE_VARCHAR_COMPRESSED:
		column->prefix_bytes = cursor_le(metadata, 2) > UINT8_MAX ? 2 : 1;
		return true;
	case MYSQL_TYPE_BLOB:
	case MYSQL_TYPE_GEOMETRY:
	case MYSQL_TYPE_JSON:
	case TYPE_BLOB_COMPRESSED:
		column->prefix_bytes = (uint8_t)cursor_le(metadata, 1);
		return column->prefix_bytes >= 1 && column->prefix_bytes <= 4;
	case MYSQL_TYPE_STRING:
		return describe_string(column, metadata);
	default:
		return column->size != 0;
	}
}

static bool is_integer(const struct column *column) {
	return column->type == MYSQL_TYPE_TINY || column->type == MYSQL_TYPE_SHORT ||
	       column->type == MYSQL_TYPE_INT24 || column->type == MYSQL_TYPE_LONG ||
	       column->type == MYSQL_TYPE_LONGLONG;
}

bool column_has_sign(const struct column *column) {
	return is_integer(column) || column->type == MYSQL_TYPE_NEWDECIMAL ||
	       column->type == MYSQL_TYPE_FLOAT || column->type == MYSQL_TYPE_DOUBLE ||
	       column->type == MYSQL_TYPE_YEAR;
}

bool column_has_charset(const struct column *column, bool is_mysql) {
	return column->prefix_bytes != 0 && column->type != MYSQL_TYPE_JSON &&
	       !(is_mysql && column->type == MYSQL_TYPE_GEOMETRY);
}

struct span column_take(const struct column *column, struct cursor *row) {
	if (column->prefix_bytes != 0)
		return cursor_take(row, cursor_le(row, column->prefix_bytes));
	if (column->type == MYSQL_TYPE_NEWDECIMAL)
		return cursor_take(row, digit_bytes(column->size - column->scale) +
						digit_bytes(column->scale));
	return cursor_take(row, column->size);
}

static void append_integer(const struct column *column, struct cursor value, struct buffer *text) {
	uint64_t number = cursor_le(&value, column->size);
	uint64_t sign = 1ULL << (8 * column->size - 1) % 64U;
	if (!column->is_unsigned && (number & sign)) {
		buffer_append(text, SPAN("-"));
		number = 2 * sign - number;
	}
	buffer_append_unsigned(text, number);
}

static void append_digit_group(struct buffer *digits, struct cursor *value, unsigned count) {
	if (count > 0)
		buffer_append_format(digits, "%0*" PRIu64, (int)count,
				     cursor_be(value, digit_bytes(count)));
}

// The top bit of a DECIMAL is set if it is not negative. A negative one has every bit inverted.
static void append_decimal(const struct column *column, struct span stored, struct buffer *text) {
	char bytes[DECIMAL_DIGIT_LIMIT], storage[2 * DECIMAL_DIGIT_LIMIT];
	bool negative = stored.length > 0 && !(stored.data[0] & 0x80);
	for (size_t i = 0; i < stored.length; i++)
		bytes[i] = (char)(stored.data[i] ^ (negative ? 0xff : 0) ^ (i == 0 ? 0x80 : 0));
	struct cursor value = cursor_over((struct span){bytes, stored.length});
	struct buffer digits = buffer_fixed(storage, sizeof(storage));
	unsigned whole = column->size - column->scale;
	buffer_append(&digits, SPAN("0"));
	append_digit_group(&digits, &value, whole % GROUP_DIGITS);
	for (unsigned i = 0; i < whole / GROUP_DIGITS; i++)
		append_digit_group(&digits, &value, GROUP_DIGITS);
	size_t zeros = 0;
	while (zeros + 1 < digits.length && storage[zeros] == '0')
		zeros++;
	buffer_append(&digits, column->scale > 0 ? SPAN(".") : SPAN(""));
	for (unsigned left = column->scale; left > 0; left -= MIN(left, GROUP_DIGITS))
		append_digit_group(&digits, &value, MIN(left, GROUP_DIGITS));
	buffer_append(text, negative ? SPAN("-") : SPAN(""));
	buffer_append(text, span_skip(buffer_span(&digits), zeros));
}

static struct tm take_datetime(struct cursor *value) {
	uint64_t bits = cursor_be(value, 5);
	int months = (int)(bits >> 22 & 0x1ffff);
	return (struct tm){
		.tm_year = months / 13 - 1900,
		.tm_mon = months % 13 - 1,
		.tm_mday = (int)(bits >> 17 & 31),
		.tm_hour = (int)(bits >> 12 & 31),
		.tm_min = (int)(bits >> 6 & 63),
		.tm_sec = (int)(bits & 63),
	};
}

static struct tm take_timestamp(struct cursor *value) {
	struct tm time = {.tm_year = -1900, .tm_mon = -1};
	time_t seconds = (time_t)cursor_be(value, 4);
	if (seconds != 0)
		gmtime_r(&seconds, &time);
	return time;
}

// The fraction has two digits a byte, so an odd scale stores one digit more than it shows.
static void append_date_and_time(const struct column *column, struct cursor value,
				 struct buffer *text) {
	struct tm time = column->type == MYSQL_TYPE_DATETIME2 ? take_datetime(&value)
							      : take_timestamp(&value);
	buffer_append_format(text, "%04d-%02d-%02d %02d:%02d:%02d", time.tm_year + 1900,
			     time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec);
	if (column->scale > 0)
		buffer_append_format(text, ".%0*" PRIu64, column->scale,
				     cursor_be(&value, value.rest.length) /
					     (column->scale % 2 != 0 ? 10 : 1));
}

// False if the table map has no label with that number. Number 0 is the empty text.
static bool append_label(const struct column *column, struct cursor value, struct buffer *text) {
	struct cursor labels = cursor_over(column->labels);
	struct span label = SPAN("");
	for (uint64_t left = cursor_le(&value, MIN(column->size, 2)); left > 0; left--)
		label = cursor_lenenc_text(&labels);
	buffer_append(text, label);
	return !labels.overrun;
}

// The log omits the zero bytes that pad a BINARY, but SELECT shows them.
static void append_string(const struct column *column, struct span value, struct buffer *text) {
	buffer_append(text, value);
	for (size_t i = value.length; column->is_binary && i < column->size; i++)
		buffer_append(text, SPAN("\0"));
}

bool column_append_text(const struct column *column, struct span stored, struct buffer *text) {
	struct cursor value = cursor_over(stored);
	uint8_t type = column->type;
	if (is_integer(column)) {
		append_integer(column, value, text);
	} else if (type == MYSQL_TYPE_STRING || type == MYSQL_TYPE_VARCHAR ||
		   type == MYSQL_TYPE_BLOB) {
		append_string(column, stored, text);
	} else if (type == MYSQL_TYPE_NEWDECIMAL) {
		append_decimal(column, stored, text);
	} else if (type == MYSQL_TYPE_DATETIME2 || type == MYSQL_TYPE_TIMESTAMP2) {
		append_date_and_time(column, value, text);
	} else if (type == MYSQL_TYPE_ENUM) {
		return append_label(column, value, text);
	} else if (type == MYSQL_TYPE_DATE) {
		unsigned bits = (unsigned)cursor_le(&value, 3);
		buffer_append_format(text, "%04u-%02u-%02u", bits >> 9, bits >> 5 & 15, bits & 31);
	} else if (type == MYSQL_TYPE_YEAR) {
		unsigned year = (unsigned)cursor_le(&value, 1);
		buffer_append_format(text, "%04u", year != 0 ? year + 1900 : 0);
	} else {
		return false;
	}
	return true;
}
