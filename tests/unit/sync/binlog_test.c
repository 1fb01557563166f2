// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The binary log's parser, on the logs that `record` took from MariaDB 10.11 and MySQL 8.4.

#include "common/base/assertions.h"
#include "common/base/random.h"
#include "sync/binlog/column.h"
#include "unit/sync/log_rig.h"

#include <errno.h>
#include <inttypes.h>
#include <mysql.h>
#include <stdio.h>

#include <mariadb_rpl.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define MAGIC_BYTES 4
#define TYPE_OFFSET 4
#define LENGTH_OFFSET 9
#define END_OFFSET 13
#define FLAGS_OFFSET 17

struct log {
	enum source_kind source;
	char bytes[8192];
	size_t count;
	struct span events[128];
};

static const struct log *load(const char *name) {
	static struct log log;
	log.source = strncmp(name, "mysql", 5) == 0 ? SOURCE_MYSQL : SOURCE_MARIADB;
	char path[64];
	snprintf(path, sizeof(path), "logs/%s.binlog", name);
	FILE *file = fopen(path, "re");
	ASSERT(file != NULL);
	struct span rest = {log.bytes, fread(log.bytes, 1, sizeof(log.bytes), file)};
	fclose(file);
	assert_in_range(rest.length, MAGIC_BYTES, sizeof(log.bytes) - 1);
	rest = span_skip(rest, MAGIC_BYTES);
	for (log.count = 0; rest.length > 0; log.count++) {
		struct cursor length = cursor_over(span_skip(rest, LENGTH_OFFSET));
		log.events[log.count] = (struct span){rest.data, cursor_le(&length, 4)};
		rest = span_skip(rest, log.events[log.count].length);
	}
	return &log;
}

static size_t first_of_type(const struct log *log, uint8_t type) {
	size_t index = 0;
	while (index < log->count && (uint8_t)log->events[index].data[TYPE_OFFSET] != type)
		index++;
	assert_true(index < log->count);
	return index;
}

static struct span without_checksum(struct span event) {
	return (struct span){event.data, event.length - CHECKSUM_BYTES};
}

// Opens the rig, and gives it the events before that one.
static void play_until(struct log_rig *rig, const struct log *log, size_t end) {
	log_rig_open(rig, log->source);
	for (size_t i = 0; i < end; i++)
		assert_true(log_rig_parse(rig, log->events[i]) >= 0);
}

static void describe(const struct transaction *transaction, struct buffer *text) {
	static const char *const kinds[] = {"delete", "set", "tombstone", "unmark"};
	const struct commit_id *gtid = &transaction->gtid;
	buffer_append_format(text, "%s%s", gtid->origin.tag,
			     gtid->origin.tag[0] != '\0' ? " " : "");
	buffer_append_format(text, "%u-%u-%" PRIu64 "%s%s%s:", gtid->partition, gtid->server_id,
			     gtid->sequence, transaction->prepares_xa ? " prepares" : "",
			     transaction->rolls_back_xa  ? " rolls back"
			     : transaction->completes_xa ? " commits"
							 : "",
			     transaction->may_be_undone ? " may be undone" : "");
	if (transaction->prepares_xa || transaction->completes_xa)
		buffer_append_format(text, " xid %s;",
				     transaction->xid + (gtid->first != 0 ? 0 : 6));
	struct span rest = buffer_span(&transaction->collector.changes);
	for (struct change change; change_unpack(&rest, &change);) {
		buffer_append_format(text, " %s %.*s", kinds[change.kind], SPAN_FORMAT(change.key));
		if (change.version != 0)
			buffer_append_format(text, " v%" PRIu64, change.version);
		buffer_append_format(text, "%s%.*s;", change.kind == CHANGE_SET ? " " : "",
				     SPAN_FORMAT(change.value));
	}
	if (transaction->collector.loss.happened)
		buffer_append_format(text, " lost %s", transaction->collector.loss.cause.text);
	buffer_append_format(text, "\n");
}

// `expected` has a line for each transaction.
static void expect_log(const char *name, const char *expected) {
	const struct log *log = load(name);
	char storage[4096] = "";
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	struct log_rig rig;
	log_rig_open(&rig, log->source);
	for (size_t i = 0; i < log->count; i++) {
		int outcome = log_rig_parse(&rig, log->events[i]);
		assert_in_range(outcome, EVENT_TAKEN, EVENT_BEGINS_FILE);
		if (outcome == EVENT_ENDS_TRANSACTION) {
			describe(&rig.parser.transaction, &text);
			assert_int_equal(rig.parser.end.offset,
					 log->events[i + 1].data - log->bytes);
		}
	}
	assert_string_equal(storage, expected);
	assert_int_equal(rig.parser.end.file_number, 2);
	event_parser_free(&rig.parser);
}

static void rows_become_changes_in_each_encoding(UNUSED void **state) {
	const char *expected =
		"0-1-1: set user:1 v1 \"Ada\"; set user:2 v1 null; delete name:Ada;\n"
		"0-1-2: set user:1 v2 \"bbbbbbbbbbbbbbbbbbbb\"; delete name:Ada; "
		"delete name:bbbbbbbbbbbbbbbbbbbb;\n"
		"0-1-3: tombstone user:2 v1; set user:3 v4 null;\n"
		"0-1-4: delete user:3;\n" // its version fell
		"0-1-5: tombstone user:1 v2; delete name:bbbbbbbbbbbbbbbbbbbb;\n"
		"0-1-6:\n"
		"0-1-7: delete count;\n";
	expect_log("rows", expected);
	expect_log("no_checksums", expected);
	expect_log("compressed", expected);
	first_of_type(load("compressed"), UPDATE_ROWS_COMPRESSED_EVENT_V1);
	first_of_type(load("compressed"), QUERY_COMPRESSED_EVENT);
}

static void each_type_reads_as_select_shows_it(UNUSED void **state) {
	expect_log(
		"types",
		"0-1-1: set types:1 v1 2024|-128|18446744073709551615|"
		"-1234567890123456789.00000000001|\"a \\\"b\\\"\"|\"ab\\u0000\\u0000\"|"
		"\"x\\u000ay\"|yy|2024-02-29|2024-02-29 23:59:58.012|2038-01-01 01:02:03.000004;\n"
		"0-1-2: set types:2 v2 ||||null|null|null||||;\n");
}

static void comments_give_keys_and_only_replicated_ones_unmark(UNUSED void **state) {
	expect_log("comments", "0-1-1: delete a; delete b; delete local;\n"
			       "7-9-1: delete replicated; unmark replicated;\n"
			       "7-9-2:\n"
			       "7-9-3:\n");
}

static void xa_and_rollbacks_are_flagged(UNUSED void **state) {
	expect_log("rollbacks", "0-1-1 prepares: xid x; set user:1 v1 \"xa\"; delete name:xa;\n"
				"0-1-2 commits: xid x;\n"
				"0-1-3 prepares: xid y; set user:2 v1 \"xa\"; delete name:xa;\n"
				"0-1-4 rolls back: xid y;\n"
				"0-1-5:\n"
				"0-1-6 may be undone: set user:3 v1 \"kept\"; delete name:kept; "
				"set user:4 v1 \"undone\"; delete name:undone;\n");
}

static void hidden_changes_are_losses(UNUSED void **state) {
	expect_log("losses",
		   "0-1-1: lost INSERT may have changed app.users, and was logged as a statement "
		   "without its rows\n"
		   "0-1-2: lost a change to app.users lacks 'name': binlog_row_image was "
		   "not FULL, or templates cannot use its type\n"
		   "0-1-3: lost ALTER may have changed app.users, and was logged as a statement "
		   "without its rows\n"
		   "0-1-4: lost a change to app.users was logged when it had no column 'name'\n");
	expect_log("no_metadata", "0-1-1: lost a change to app.users was logged without "
				  "binlog_row_metadata=FULL\n");
}

static void mysql_logs_read_alike_whether_compressed_or_not(UNUSED void **state) {
	const char *expected =
		"0-0-1: set user:1 v1 \"Ada\"; set user:2 v1 null; delete name:Ada;\n"
		"0-0-2: delete page; tombstone user:2 v1; set user:3 v4 null;\n"
		"0-0-3 prepares: xid X'78',X'',1; tombstone user:1 v1; delete name:Ada;\n"
		"0-0-4 commits: xid X'78',X'',1;\n"
		"0-0-5: tombstone user:3 v4;\n"
		"night_job 0-0-70000: delete count;\n";
	expect_log("mysql_rows", expected);
	expect_log("mysql_compressed", expected);
	first_of_type(load("mysql_compressed"), TRANSACTION_PAYLOAD_EVENT);
}

// Plays the first transaction of "rows" until its row event, which gets these bytes at `offset`.
static void play_altered_rows(struct log_rig *rig, size_t offset, struct span bytes,
			      uint8_t flags) {
	const struct log *log = load("rows");
	size_t index = first_of_type(log, WRITE_ROWS_EVENT_V1);
	struct span event = without_checksum(log->events[index]);
	char copy[512];
	memcpy(copy, event.data, event.length);
	memcpy(copy + offset, bytes.data, bytes.length);
	copy[FLAGS_OFFSET] = (char)flags;
	play_until(rig, log, index);
	assert_int_equal(log_rig_parse_with_checksum(rig, (struct span){copy, event.length}),
			 EVENT_TAKEN);
}

// MariaDB 12.3 gives the type 172 to the fragments of a long row event.
static void unknown_event_is_a_loss_unless_it_may_be_ignored(UNUSED void **state) {
	for (int may_ignore = 0; may_ignore <= 1; may_ignore++) {
		struct log_rig rig;
		play_altered_rows(&rig, TYPE_OFFSET, SPAN("\xac"),
				  may_ignore ? LOG_EVENT_IGNORABLE_F : 0);
		assert_int_equal(rig.parser.transaction.collector.loss.affects[ALL_KEYS],
				 !may_ignore);
		event_parser_free(&rig.parser);
	}
}

// As from MariaDB 11.4. At offset 0 the transaction would pass for one that queries can see.
static void event_without_an_end_stays_past_the_start_of_its_transaction(UNUSED void **state) {
	struct log_rig rig;
	play_altered_rows(&rig, END_OFFSET, SPAN("\0\0\0\0"), 0);
	const struct log *log = load("rows");
	assert_true(rig.parser.end.offset >
		    (uint64_t)(log->events[first_of_type(log, GTID_EVENT)].data - log->bytes));
	event_parser_free(&rig.parser);
}

static void transaction_without_an_end_is_refused(UNUSED void **state) {
	const struct log *log = load("rows");
	struct log_rig rig;
	play_until(&rig, log, first_of_type(log, XID_EVENT));
	assert_int_equal(log_rig_parse(&rig, log->events[first_of_type(log, GTID_EVENT)]), -ESTALE);
	event_parser_free(&rig.parser);
}

static void checksum_catches_each_cut_and_flipped_bit(UNUSED void **state) {
	const struct log *log = load("types");
	size_t index = first_of_type(log, WRITE_ROWS_EVENT_V1);
	struct span event = log->events[index];
	struct log_rig rig;
	play_until(&rig, log, index);
	for (size_t i = 0; i < event.length; i++) {
		assert_int_equal(log_rig_parse(&rig, (struct span){event.data, i}), -ESTALE);
		for (unsigned bit = 0; bit < 8; bit++) {
			uint8_t copy[512];
			memcpy(copy, event.data, event.length);
			copy[i] ^= 1U << bit;
			assert_int_equal(
				log_rig_parse(&rig, (struct span){(char *)copy, event.length}),
				-ESTALE);
		}
	}
	event_parser_free(&rig.parser);
}

// Cuts the first event of that type to each length, under a right checksum, and plays on to the
// end of its transaction. Returns how many cuts gave neither an error nor a loss.
static size_t count_unnoticed_cuts(const char *name, uint8_t type) {
	const struct log *log = load(name);
	size_t index = first_of_type(log, type), unnoticed = 0;
	for (size_t length = 0; length < without_checksum(log->events[index]).length; length++) {
		struct log_rig rig;
		play_until(&rig, log, index);
		int outcome = log_rig_parse_with_checksum(
			&rig, (struct span){log->events[index].data, length});
		for (size_t i = index + 1; outcome == EVENT_TAKEN && i < log->count; i++)
			outcome = log_rig_parse(&rig, log->events[i]);
		unnoticed += outcome >= 0 && !rig.parser.transaction.collector.loss.happened;
		event_parser_free(&rig.parser);
	}
	return unnoticed;
}

// A cut goes unnoticed only where a whole event could have ended.
static void cut_event_is_an_error_or_a_loss(UNUSED void **state) {
	assert_int_equal(count_unnoticed_cuts("types", WRITE_ROWS_EVENT_V1), 1); // before its row
	assert_int_equal(count_unnoticed_cuts("rows", WRITE_ROWS_EVENT_V1), 2); // before either row
	assert_int_equal(count_unnoticed_cuts("rows", TABLE_MAP_EVENT),
			 1); // before the primary key
	assert_int_equal(count_unnoticed_cuts("compressed", WRITE_ROWS_COMPRESSED_EVENT_V1), 0);
	assert_int_equal(count_unnoticed_cuts("mysql_compressed", TRANSACTION_PAYLOAD_EVENT), 0);
}

static void impossible_plain_length_gets_no_memory(UNUSED void **state) {
	struct cursor event = cursor_over(SPAN("\x84\x7f\xff\xff\xff"
					       "deflated"));
	struct buffer storage = {0};
	cursor_inflate(&event, &storage);
	assert_true(event.overrun);
	assert_int_equal(storage.capacity, 0);
}

// As a DECIMAL it could have 1023 digits, far more than append_decimal() has room for.
static void string_column_cannot_claim_another_type(UNUSED void **state) {
	for (unsigned first = 0; first <= UINT8_MAX; first++) {
		struct column column;
		struct cursor metadata = cursor_over((struct span){(char[]){(char)first, -1}, 2});
		if (column_describe(&column, MYSQL_TYPE_STRING, &metadata))
			assert_true(column.type == MYSQL_TYPE_STRING ||
				    column.type == MYSQL_TYPE_ENUM ||
				    column.type == MYSQL_TYPE_SET);
	}
}

// An empty text in its place would give a wrong key, and leave the right one stale.
static void enum_value_without_a_label_has_no_text(UNUSED void **state) {
	struct column column;
	struct cursor metadata = cursor_over((struct span){(char[]){(char)MYSQL_TYPE_ENUM, 1}, 2});
	char storage[8];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	assert_true(column_describe(&column, MYSQL_TYPE_STRING, &metadata));
	assert_false(column_append_text(&column, SPAN("\1"), &text));
	column.labels = SPAN("\1x");
	assert_true(column_append_text(&column, SPAN("\0"), &text));
	assert_true(column_append_text(&column, SPAN("\1"), &text));
	assert_false(column_append_text(&column, SPAN("\2"), &text));
}

static void expect_text(uint8_t type, struct span metadata, struct span stored, bool is_unsigned,
			const char *expected) {
	struct column column;
	struct cursor fields = cursor_over(metadata), row = cursor_over(stored);
	assert_true(column_describe(&column, type, &fields));
	column.is_unsigned = is_unsigned;
	char storage[128] = "";
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	assert_true(column_append_text(&column, column_take(&column, &row), &text));
	assert_false(row.overrun || cursor_has_more(&row));
	assert_string_equal(storage, expected);
}

static void random_integers_read_as_printf_shows_them(UNUSED void **state) {
	static const uint8_t types[][2] = {{MYSQL_TYPE_TINY, 1},
					   {MYSQL_TYPE_SHORT, 2},
					   {MYSQL_TYPE_INT24, 3},
					   {MYSQL_TYPE_LONG, 4},
					   {MYSQL_TYPE_LONGLONG, 8}};
	uint64_t random = 1;
	for (size_t round = 0; round < 10000; round++) {
		const uint8_t *type = types[round % ARRAY_LENGTH(types)];
		uint64_t bits = random_next(&random), little = htole64(bits);
		unsigned spare = 64 - 8 * type[1];
		struct span stored = {(const char *)&little, type[1]};
		char expected[24];
		snprintf(expected, sizeof(expected), "%" PRIu64, bits << spare >> spare);
		expect_text(type[0], SPAN(""), stored, true, expected);
		snprintf(expected, sizeof(expected), "%" PRId64, (int64_t)(bits << spare) >> spare);
		expect_text(type[0], SPAN(""), stored, false, expected);
	}
}

// Appends up to nine random digits to `text`, and their encoding to `stored`.
static void add_digit_group(uint64_t *random, unsigned count, struct buffer *text,
			    struct buffer *stored) {
	static const uint8_t bytes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
	uint32_t number = 0;
	for (unsigned i = 0; i < count; i++) {
		unsigned digit = random_below(random, 2) ? random_below(random, 10) : 0;
		number = 10 * number + digit;
		buffer_append_unsigned(text, digit);
	}
	number = htobe32(number);
	buffer_append(stored,
		      (struct span){(const char *)&number + 4 - bytes[count], bytes[count]});
}

static void random_decimals_keep_their_digits(UNUSED void **state) {
	uint64_t random = 2;
	for (size_t round = 0; round < 10000; round++) {
		unsigned digits = 1 + random_below(&random, 65),
			 scale = random_below(&random, MIN(digits, 38) + 1);
		char padded[80] = "", bytes[40] = "", expected[88];
		struct buffer text = buffer_fixed(padded, sizeof(padded)),
			      stored = buffer_fixed(bytes, sizeof(bytes));
		buffer_append(&text, SPAN("0"));
		add_digit_group(&random, (digits - scale) % 9, &text, &stored);
		for (unsigned i = 0; i < (digits - scale) / 9; i++)
			add_digit_group(&random, 9, &text, &stored);
		size_t zeros = MIN(strspn(padded, "0"), text.length - 1);
		buffer_append(&text, scale > 0 ? SPAN(".") : SPAN(""));
		for (unsigned left = scale; left > 0; left -= MIN(left, 9))
			add_digit_group(&random, MIN(left, 9), &text, &stored);
		bool negative = round % 2;
		for (size_t i = 0; i < stored.length; i++)
			bytes[i] = (char)(bytes[i] ^ (i == 0 ? 0x80 : 0) ^ (negative ? 0xff : 0));
		snprintf(expected, sizeof(expected), "%s%s", negative ? "-" : "", padded + zeros);
		expect_text(MYSQL_TYPE_NEWDECIMAL,
			    (struct span){(char[]){(char)digits, (char)scale}, 2},
			    buffer_span(&stored), false, expected);
	}
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_become_changes_in_each_encoding),
		cmocka_unit_test(each_type_reads_as_select_shows_it),
		cmocka_unit_test(comments_give_keys_and_only_replicated_ones_unmark),
		cmocka_unit_test(xa_and_rollbacks_are_flagged),
		cmocka_unit_test(hidden_changes_are_losses),
		cmocka_unit_test(mysql_logs_read_alike_whether_compressed_or_not),
		cmocka_unit_test(unknown_event_is_a_loss_unless_it_may_be_ignored),
		cmocka_unit_test(event_without_an_end_stays_past_the_start_of_its_transaction),
		cmocka_unit_test(transaction_without_an_end_is_refused),
		cmocka_unit_test(checksum_catches_each_cut_and_flipped_bit),
		cmocka_unit_test(cut_event_is_an_error_or_a_loss),
		cmocka_unit_test(impossible_plain_length_gets_no_memory),
		cmocka_unit_test(string_column_cannot_claim_another_type),
		cmocka_unit_test(enum_value_without_a_label_has_no_text),
		cmocka_unit_test(random_integers_read_as_printf_shows_them),
		cmocka_unit_test(random_decimals_keep_their_digits),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
