// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Finding directives in SQL, and telling which statements change a table.

#include "common/base/buffer.h"
#include "common/base/random.h"
#include "sync/binlog/statement.h"

#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static const char *const changing[] = {
	"TRUNCATE users",
	"truncate table `app`.`USERS`",
	"TRUNCATE \"users\"",
	"/* note */ UPDATE other JOIN app . users SET a = 1",
	"DELETE FROM users",
	"INSERT LOW_PRIORITY IGNORE INTO users VALUES (1)",
	"REPLACE users SET id = 1",
	"LOAD DATA INFILE 'f' INTO TABLE users",
	"DROP TABLE IF EXISTS other, users",
	"DROP DATABASE app",
	"DROP SCHEMA IF EXISTS `app`",
	"CREATE OR REPLACE TABLE users (a INT)",
	"CREATE OR REPLACE DATABASE app",
	"RENAME TABLE other TO users",
	"ALTER TABLE users RENAME TO gone",
	"ALTER TABLE users DROP PARTITION p",
	"ALTER TABLE other EXCHANGE PARTITION p WITH TABLE users",
	"ALTER ONLINE IGNORE TABLE users ADD UNIQUE (a)",
	"SET STATEMENT max_statement_time = 1 FOR DELETE FROM users",
	"ANALYZE FORMAT = JSON UPDATE users SET a = 1",
	"/*!40000 TRUNCATE users */",
	"/*M!100100 TRUNCATE users */",
	"-- note\nTRUNCATE users",
	"# note\nTRUNCATE users",
	"UPDATE a_view SET a = 1",
	"INSERT INTO app.with_a_trigger VALUES (1)",
	"SELECT `app`.`f`()",
	"ALTER TABLE users RENAME COLUMN a TO b",
	"ALTER TABLE users DROP a",
	"ALTER TABLE IF EXISTS app.users MODIFY a TINYINT",
	"ALTER TABLE users CONVERT TO CHARACTER SET latin1",
	"ALTER TABLE users ADD FOREIGN KEY (a) REFERENCES other (id) ON UPDATE SET NULL",
	"ALTER TABLE users DROP FOREIGN KEY f",
};

static const char *const harmless[] = {
	"",
	"COMMIT",
	"TRUNCATE other",
	"TRUNCATE elsewhere.users",
	"TRUNCATE users_old",
	"TRUNCATE other /* users */",
	"TRUNCATE other -- users",
	"INSERT INTO elsewhere.other SELECT * FROM users",
	"CREATE TABLE other LIKE users",
	"CREATE OR REPLACE TABLE other LIKE users",
	"CREATE INDEX i ON users (a)",
	"DROP INDEX i ON users",
	"DROP DATABASE elsewhere",
	"DROP TEMPORARY TABLE users",
	"ALTER TABLE users ADD a INT",
	"ALTER TABLE users DROP INDEX i, ALTER a DROP DEFAULT, COMMENT 'modify'",
	"ALTER TABLE other ADD FOREIGN KEY (a) REFERENCES users (id) ON DELETE CASCADE",
	"ANALYZE TABLE users",
	"RENAME USER users TO b",
};

static bool changes_users(struct span text, const char *schema) {
	return statement_changes_rows((struct statement){text, span_of(schema), true}, SPAN("app"),
				      SPAN("users"));
}

// Expects the words of all directives, each with a space after it.
static void expect_words(struct span text, bool backslash_escapes, const char *expected) {
	char storage[512] = "";
	struct buffer words = buffer_fixed(storage, sizeof(storage));
	struct statement statement = {text, SPAN(""), backslash_escapes};
	statement_correct_escapes(&statement);
	for (struct span directive, word; statement_take_directive(&statement, &directive);)
		while ((word = directive_take_word(&directive)).length > 0)
			buffer_append_format(&words, "%.*s ", SPAN_FORMAT(word));
	if (strcmp(storage, expected) != 0)
		fail_msg("'%s' in place of '%s' from: %.*s", storage, expected, SPAN_FORMAT(text));
}

static void statements_that_change_the_table_are_told_from_others(UNUSED void **state) {
	for (size_t i = 0; i < ARRAY_LENGTH(changing); i++)
		if (!changes_users(span_of(changing[i]), "app"))
			fail_msg("missed: %s", changing[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(harmless); i++)
		if (changes_users(span_of(harmless[i]), "app"))
			fail_msg("harmless: %s", harmless[i]);
}

static void bare_name_is_in_the_default_schema(UNUSED void **state) {
	assert_false(changes_users(SPAN("TRUNCATE users"), "elsewhere"));
	assert_false(changes_users(SPAN("TRUNCATE users"), ""));
	assert_true(changes_users(SPAN("TRUNCATE app.users"), "elsewhere"));
	assert_false(changes_users(SPAN("UPDATE users SET a = 'app.users'"), "elsewhere"));
	assert_true(changes_users(SPAN("UPDATE app.other SET a = 1"), "elsewhere"));
}

static void directives_are_found_in_comments_alone(UNUSED void **state) {
	expect_words(SPAN("/*memlane:delete a\n\tb,c*/ DO 1 /* MEMLANE: marked 'd' */"), true,
		     "delete a b,c marked 'd' ");
	expect_words(SPAN("/* see memlane:delete a */ memlane:delete b"), true, "");
	expect_words(SPAN("DO 1--1 /* memlane:a */"), true, "a ");
	expect_words(SPAN("DO `\\` /* memlane:a */"), true, "a ");
}

static void wrong_guess_of_escapes_is_corrected(UNUSED void **state) {
	expect_words(SPAN("DO 'x\\' /* memlane:a */"), true, "a ");
	expect_words(SPAN("DO 'x\\'' /* memlane:a */"), false, "a ");
}

static void random_statements_give_only_their_real_directives(UNUSED void **state) {
	static const char *const fillers[] = {
		"word",
		"1-1",
		"'/* memlane:no */'",
		"\"/* memlane:no */\"",
		"`/* memlane:no */`",
		"'it''s /* memlane:no */'",
		"'\\' /* memlane:no */'",
		"'\\\\'",
		"'\"'",
		"\"'\"",
		"-- ' /* memlane:no */\n",
		"# \" /* memlane:no */\n",
		"/* ' */",
		"/*!50100 word */",
	};
	uint64_t random = 3;
	for (size_t round = 0; round < 20000; round++) {
		char sql[512], expected[64] = "";
		struct buffer text = buffer_fixed(sql, sizeof(sql)),
			      words = buffer_fixed(expected, sizeof(expected));
		for (size_t i = 0; i < 12; i++) {
			size_t choice = random_below(&random, ARRAY_LENGTH(fillers) + 4);
			if (choice < ARRAY_LENGTH(fillers)) {
				buffer_append_format(&text, "%s ", fillers[choice]);
			} else {
				buffer_append_format(&text, "/* memlane:k%zu*/", i);
				buffer_append_format(&words, "k%zu ", i);
			}
		}
		expect_words(buffer_span(&text), true, expected);
	}
}

// Each cut is in memory of exactly its size, so that ASan sees a read past its end.
static void cut_statements_are_read_within_their_bounds(UNUSED void **state) {
	for (size_t i = 0; i < ARRAY_LENGTH(changing); i++)
		for (size_t length = 1; length < strlen(changing[i]); length++) {
			char *copy = malloc(length);
			if (copy == NULL)
				abort();
			struct span cut = {memcpy(copy, changing[i], length), length};
			expect_words(cut, true, "");
			if (changes_users(cut, "elsewhere"))
				assert_true(memmem(copy, length, "app", 3));
			free(copy);
		}
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(statements_that_change_the_table_are_told_from_others),
		cmocka_unit_test(bare_name_is_in_the_default_schema),
		cmocka_unit_test(directives_are_found_in_comments_alone),
		cmocka_unit_test(wrong_guess_of_escapes_is_corrected),
		cmocka_unit_test(random_statements_give_only_their_real_directives),
		cmocka_unit_test(cut_statements_are_read_within_their_bounds),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
