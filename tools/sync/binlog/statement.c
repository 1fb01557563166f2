// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/statement.h"

#include "common/base/macros.h"

#include <ctype.h>

enum token_kind {
	TOKEN_END,
	TOKEN_WORD,
	TOKEN_QUOTED_NAME, // in backquotes, or in double quotes, which ANSI_QUOTES makes a name
	TOKEN_STRING,
	TOKEN_OPEN_QUOTE, // one that is never closed
	TOKEN_COMMENT,
	TOKEN_SYMBOL,
};

struct token {
	enum token_kind kind;
	struct span text; // without its quotes or comment signs
};

static bool is_word_byte(char byte) {
	return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (byte & 0x80);
}

static struct span skip_space(struct span text) {
	while (text.length > 0 && isspace((unsigned char)text.data[0]))
		text = span_skip(text, 1);
	return text;
}

// A doubled quote, as in 'it''s', reads as two strings in a row, which serves as well here.
static struct token take_quoted(struct statement *statement) {
	struct span text = statement->text;
	char quote = text.data[0];
	size_t end = 1;
	while (end < text.length && text.data[end] != quote)
		end += text.data[end] == '\\' && statement->backslash_escapes && quote != '`' ? 2
											      : 1;
	statement->text = span_skip(text, MIN(end + 1, text.length));
	if (end >= text.length)
		return (struct token){TOKEN_OPEN_QUOTE, text};
	return (struct token){quote == '\'' ? TOKEN_STRING : TOKEN_QUOTED_NAME,
			      {text.data + 1, end - 1}};
}

static bool starts_line_comment(struct span text) {
	return span_starts_with(text, SPAN("#")) ||
	       (span_starts_with(text, SPAN("--")) &&
		(text.length == 2 || (unsigned char)text.data[2] <= ' '));
}

// Skips white space and line comments. It also skips the opening of an executable comment, such as
// /*!50100 ... */, because the server runs the SQL inside.
static struct span skip_to_token(struct span text) {
	for (text = skip_space(text);; text = skip_space(text)) {
		if (starts_line_comment(text)) {
			span_take_until(&text, SPAN("\n"));
		} else if (span_starts_with(text, SPAN("/*!")) ||
			   span_starts_with(text, SPAN("/*M!"))) {
			span_take_until(&text, SPAN("!"));
			while (text.length > 0 && isdigit((unsigned char)text.data[0]))
				text = span_skip(text, 1);
		} else {
			return text;
		}
	}
}

static struct token take_token(struct statement *statement) {
	struct span text = statement->text = skip_to_token(statement->text);
	if (text.length == 0)
		return (struct token){TOKEN_END, text};
	if (text.data[0] == '\'' || text.data[0] == '"' || text.data[0] == '`')
		return take_quoted(statement);
	if (span_starts_with(text, SPAN("/*"))) {
		statement->text = span_skip(text, 2);
		return (struct token){TOKEN_COMMENT, span_take_until(&statement->text, SPAN("*/"))};
	}
	size_t length = 0;
	while (length < text.length && is_word_byte(text.data[length]))
		length++;
	statement->text = span_skip(text, MAX(length, 1));
	return (struct token){length > 0 ? TOKEN_WORD : TOKEN_SYMBOL, {text.data, MAX(length, 1)}};
}

// Takes the next token that is not a comment.
static struct token take_sql_token(struct statement *statement) {
	struct token token = take_token(statement);
	while (token.kind == TOKEN_COMMENT)
		token = take_token(statement);
	return token;
}

void statement_correct_escapes(struct statement *statement) {
	if (memchr(statement->text.data, '\\', statement->text.length) == NULL)
		return;
	struct statement rest = *statement;
	enum token_kind kind;
	do
		kind = take_token(&rest).kind;
	while (kind != TOKEN_END && kind != TOKEN_OPEN_QUOTE);
	statement->backslash_escapes ^= kind == TOKEN_OPEN_QUOTE;
}

bool statement_take_directive(struct statement *statement, struct span *directive) {
	for (struct token token; (token = take_token(statement)).kind != TOKEN_END;) {
		struct span body = skip_space(token.text);
		struct span start = {body.data, MIN(body.length, DIRECTIVE_PREFIX.length)};
		if (token.kind == TOKEN_COMMENT && span_equal_caseless(start, DIRECTIVE_PREFIX)) {
			*directive = span_skip(body, start.length);
			return true;
		}
	}
	return false;
}

// `words` are separated by spaces.
static bool is_among(struct token token, const char *words) {
	struct span rest = span_of(words);
	while (token.kind == TOKEN_WORD && rest.length > 0)
		if (span_equal_caseless(token.text, span_take_word(&rest)))
			return true;
	return false;
}

bool statement_begins_with(struct statement statement, const char *word) {
	return is_among(take_sql_token(&statement), word);
}

static bool is_name(struct token token, struct span name) {
	return (token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED_NAME) &&
	       span_equal_caseless(token.text, name);
}

// Takes NAME or SCHEMA.NAME, or else any one token, and tells whether it was the table.
static bool take_table(struct statement *statement, struct span schema, struct span table) {
	struct token first = take_sql_token(statement);
	struct statement rest = *statement;
	struct token dot = take_sql_token(&rest);
	if (dot.kind != TOKEN_SYMBOL || dot.text.data[0] != '.')
		return is_name(first, table) && span_equal_caseless(statement->schema, schema);
	bool found = is_name(take_sql_token(&rest), table) && is_name(first, schema);
	*statement = rest;
	return found;
}

static bool mentions(struct statement statement, struct span schema, struct span table) {
	while (statement.text.length > 0)
		if (take_table(&statement, schema, table))
			return true;
	return false;
}

static void skip_words(struct statement *statement, const char *words) {
	for (struct statement rest = *statement; is_among(take_sql_token(&rest), words);)
		*statement = rest;
}

// Most of ALTER TABLE leaves the rows as they are. These clauses do not.
static bool alter_changes_rows(struct statement statement) {
	skip_words(&statement, "ONLINE");
	struct token token = take_sql_token(&statement);
	bool changes = is_among(token, "IGNORE");
	while (token.kind != TOKEN_END && !changes) {
		struct token next = take_sql_token(&statement);
		changes = (is_among(token, "DROP TRUNCATE EXCHANGE CONVERT DISCARD IMPORT") &&
			   is_among(next, "PARTITION TABLE TABLESPACE")) ||
			  (is_among(token, "RENAME") && !is_among(next, "COLUMN INDEX KEY"));
		token = next;
	}
	return changes;
}

// These clauses can convert the values of ALTER's own table, or begin or end a time in which a
// foreign key changes its rows without a trace in the log.
static bool alter_changes_values(struct statement statement, struct span schema,
				 struct span table) {
	skip_words(&statement, "ONLINE TABLE IF EXISTS");
	if (!take_table(&statement, schema, table))
		return false;
	for (struct token token = take_sql_token(&statement), next; token.kind != TOKEN_END;
	     token = next) {
		next = take_sql_token(&statement);
		if (is_among(token, "MODIFY CHANGE CONVERT CASCADE") ||
		    (is_among(token, "SET") && is_among(next, "NULL")) ||
		    (is_among(token, "RENAME") && is_among(next, "COLUMN")) ||
		    (is_among(token, "DROP") && !is_among(next, "INDEX KEY PRIMARY DEFAULT CHECK")))
			return true;
	}
	return false;
}

// Takes NAME or SCHEMA.NAME, or else any one token, and tells whether it may be in the schema.
static bool take_any_table_of(struct statement *statement, struct span schema) {
	struct token first = take_sql_token(statement);
	struct statement rest = *statement;
	struct token dot = take_sql_token(&rest);
	return dot.kind == TOKEN_SYMBOL && dot.text.data[0] == '.'
		       ? is_name(first, schema)
		       : span_equal_caseless(statement->schema, schema);
}

static bool mentions_any_table_of(struct statement statement, struct span schema) {
	while (statement.text.length > 0)
		if (take_any_table_of(&statement, schema))
			return true;
	return false;
}

// Reads what follows DROP, which takes a list of tables, or CREATE OR REPLACE, which takes one.
static bool drops_table(struct statement statement, bool takes_list, struct span schema,
			struct span table) {
	struct token object = take_sql_token(&statement);
	skip_words(&statement, "IF EXISTS");
	if (is_among(object, "DATABASE SCHEMA"))
		return is_name(take_sql_token(&statement), schema);
	return is_among(object, "TABLE TABLES") &&
	       (takes_list ? mentions(statement, schema, table)
			   : take_table(&statement, schema, table));
}

static struct token take_through(struct statement *statement, const char *words) {
	struct token token = take_sql_token(statement);
	while (token.kind != TOKEN_END && !is_among(token, words))
		token = take_sql_token(statement);
	return token;
}

// SET STATEMENT ... FOR and ANALYZE both run the statement that follows them.
static struct token take_verb(struct statement *statement) {
	struct token verb = take_sql_token(statement);
	if (is_among(verb, "SET")) {
		take_through(statement, "FOR");
		verb = take_sql_token(statement);
	}
	return is_among(verb, "ANALYZE") ? take_through(statement, "INSERT REPLACE UPDATE DELETE")
					 : verb;
}

struct span statement_verb(struct statement statement) {
	return take_verb(&statement).text;
}

bool statement_changes_rows(struct statement statement, struct span schema, struct span table) {
	struct token verb = take_verb(&statement);
	if (is_among(verb, "CREATE") && statement_begins_with(statement, "OR")) {
		skip_words(&statement, "OR REPLACE");
		return drops_table(statement, false, schema, table);
	}
	if (is_among(verb, "DROP"))
		return drops_table(statement, true, schema, table);
	// A write to anything else in the table's database may reach it through a view, a trigger
	// or a stored function. A call of such a function is logged as a SELECT.
	if (is_among(verb, "INSERT REPLACE")) {
		skip_words(&statement, "LOW_PRIORITY DELAYED HIGH_PRIORITY IGNORE INTO");
		return take_any_table_of(&statement, schema);
	}
	if (is_among(verb, "UPDATE DELETE LOAD SELECT DO WITH"))
		return mentions_any_table_of(statement, schema);
	if (is_among(verb, "ALTER") && alter_changes_values(statement, schema, table))
		return true;
	bool writes = is_among(verb, "TRUNCATE") ||
		      (is_among(verb, "RENAME") && !statement_begins_with(statement, "USER")) ||
		      (is_among(verb, "ALTER") && alter_changes_rows(statement));
	return writes && mentions(statement, schema, table);
}
