// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/config/config_check.h"

#include <errno.h>
#include <iconv.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

// Which keys a typo applies to.
enum {
	ANY_TEXT = 1 << 0,
	ONE_NAME = 1 << 1, // a path or a name, and no list
	PREFIXES = 1 << 2, // the key `prefix`, of the server's file and the cluster's
	NUMBER = 1 << 3,
};

// The edges of a word in a list.
#define START "(^|[ \t,])"
#define END "([ \t,]|$)"
// Alternatives and not a bracket expression, which outside a UTF-8 locale would match single bytes.
#define CURLY_QUOTE "(“|”|„|‘|’|‚|«|»|`)"
#define UNSEEN \
	"(\u00ad|\u2002|\u2003|\u2007|\u2009|\u200b|\u200e|\u200f|\u202f|\u2060|\u3000|\ufeff)"
#define OR_QUOTE ", or put the value in straight quotes if it is meant"
#define LITERAL "a prefix is matched byte for byte; write the start of the keys without "

// The first that matches gives the message.
static const struct typo {
	unsigned keys;
	bool even_if_quoted;
	const char *pattern; // for regcomp(), extended
	const char *message;
} typos[] = {
	{ANY_TEXT, false, START CURLY_QUOTE "|" CURLY_QUOTE END,
	 "only straight quotes enclose a value; remove the others"},
	{ANY_TEXT, false, UNSEEN,
	 "it has an invisible character or an unusual space; type it again"},
	{ANY_TEXT, false, "^\"[^\"]*$|^[^\"]*\"$|^'[^']*$|^[^']*'$", "a quote has no partner"},
	{ANY_TEXT, false, ";$", "a line takes no ; at its end; remove it" OR_QUOTE},
	{ONE_NAME | PREFIXES, false, ";[ \t,]|[ \t](//|--)([ \t]|$)|[ \t]/[/*][a-z]",
	 "a comment begins with a space and # or ; and commas separate a list; correct "
	 "it" OR_QUOTE},
	{ONE_NAME, false, "#[ \t]", "a comment needs a space before its #; add one" OR_QUOTE},
	{ONE_NAME, false, ",$", "a line takes no comma at its end; remove it" OR_QUOTE},
	{ONE_NAME, false, "^~/|^[$]|[$][{]",
	 "~ and variables are not expanded; write it out" OR_QUOTE},
	{ONE_NAME | PREFIXES, false, "^[=>]" END "|^=[^ ]|[ \t]=" END,
	 "a line takes one key and one =; correct it" OR_QUOTE},
	{PREFIXES, false, "，|、|^\\[[^]]*[ ,].*]$|^\\[[^]]*[:_]]$|\\\\$",
	 "plain commas separate prefixes, on one line and with no brackets; correct it" OR_QUOTE},
	// A value that was copied from a program comes with its quotes, so here they prove nothing.
	{PREFIXES, true, "[*]|" START "[\"']|[\"']" END, LITERAL "quotes or a *"},
	{PREFIXES, true, START "\\^|([.][.][.]|…|[:_/.-]%)" END, LITERAL "a pattern"},
	// %s, %ld, %08x and %(id)s, but not the %d0 of percent-encoding.
	{PREFIXES, true, "%(l*[sdiuv]|[0-9]+l*[sux]|0[0-9]+d|[(][a-z_]+[)][sd])([^[:alnum:]]|$)",
	 LITERAL "a placeholder"},
	// ${id}, #{id}, {}, {0}, <id>, and a last part of {id} or $id, but not a {tag} before more
	// text.
	{PREFIXES, true,
	 "[$#][{]|[{][0-9]?[}]|<[[:alnum:]_]+>|[:_/.-]([{][[:alnum:]_]+[}]|[$][[:alpha:]_]+)" END,
	 LITERAL "a placeholder"},
	{NUMBER, true, "^[1-9][0-9]{0,2}[.][0-9]{3}$",
	 "the point may mark thousands or a fraction; leave it out, or give fewer decimals"},
};

static bool matches(const char *pattern, const char *text) {
	regex_t compiled;
	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
		return false;
	bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
	regfree(&compiled);
	return found;
}

static bool is_utf8(const char *text) {
	iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
	size_t left = strlen(text);
	do {
		char wide[1024];
		errno = 0;
		iconv(converter, (char **)&text, &left, &(char *){wide}, &(size_t){sizeof(wide)});
	} while (errno == E2BIG);
	iconv_close(converter);
	return left == 0;
}

static unsigned kinds_of(const struct option_row *row) {
	if (row->type != OPTION_TEXT && row->type != OPTION_LIST)
		return row->type == OPTION_REAL ? 0 : NUMBER;
	if (strcmp(row->name, "prefix") == 0)
		return ANY_TEXT | PREFIXES;
	bool is_name = row->argument != NULL && matches("^(PATH|FILE|NAME|HOST)$", row->argument);
	return is_name ? ANY_TEXT | ONE_NAME : ANY_TEXT;
}

// A key of one word needs its '=', since "share:" is a likely prefix.
static bool holds_key(const char *value, const char *key) {
	char pattern[256];
	snprintf(pattern, sizeof(pattern), "[ \t,;]%s[ \t]*%s", key,
		 strchr(key, '-') ? "[=:]" : "=");
	// Either a dash or an underscore.
	for (char *dash = pattern; (dash = strchr(dash, '-')) != NULL;)
		*dash = '.';
	return strpbrk(value, " \t,;") != NULL && matches(pattern, value);
}

// The values of a list, such as --vdev's, have settings of their own with the same names.
static const char *find_second_key(const char *value, const struct option_table *table,
				   const struct option_row *row) {
	for (size_t i = 0; row->type != OPTION_LIST && i < table->row_count; i++)
		if (holds_key(value, table->rows[i].name))
			return table->rows[i].name;
	return NULL;
}

int config_check_value(const char *value, bool quoted, const struct option_table *table,
		       const struct option_row *row, struct error *error) {
	if (row->type == OPTION_IGNORED || row->type == OPTION_REFUSED)
		return 0;
	if (!is_utf8(value))
		return error_set(error, -EINVAL, "this is not UTF-8 text; save the file as UTF-8");
	const char *second_key = quoted ? NULL : find_second_key(value, table, row);
	if (second_key != NULL)
		return error_set(error, -EINVAL, "%s needs a line of its own; move it" OR_QUOTE,
				 second_key);
	unsigned kinds = kinds_of(row);
	for (const struct typo *typo = typos; typo < typos + ARRAY_LENGTH(typos); typo++)
		if ((typo->keys & kinds) && (typo->even_if_quoted || !quoted) &&
		    matches(typo->pattern, value))
			return error_set(error, -EINVAL, "%s: %s", row->name, typo->message);
	return 0;
}
