// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/dialect.h"
#include "sync/delivery/source.h"

// A replica that has just taken over may still be applying what it has received.
#define CATCH_UP_S 2

static int query_executed(struct database *database, struct position *executed,
			  struct error *error) {
	int status = database_query(database, SPAN("SELECT @@global.gtid_executed"), error);
	if (status == 0 && !position_parse(executed, SOURCE_MYSQL, span_of(database->row[0])))
		return error_set(error, -EINVAL, "gtid_executed has over %d intervals",
				 POSITION_ENTRY_LIMIT);
	return status;
}

// A GTID joins gtid_executed only when its storage engine has committed it.
static int query_visible(struct database *database, struct visible_log *visible,
			 struct error *error) {
	return query_executed(database, &visible->executed, error);
}

static bool is_visible(const struct visible_log *visible, const struct event_parser *parser) {
	return position_has(&visible->executed, &parser->transaction.gtid);
}

static int query_end(UNUSED struct database *database, const struct visible_log *visible,
		     struct position *end, UNUSED struct error *error) {
	position_copy(end, &visible->executed);
	return 0;
}

// The server itself objects only to GTIDs that it lacks and that have its own UUID. But if it lacks
// any that the old primary had, the caches may hold rows which no longer exist.
static int check_position(struct database *database, const struct position *read,
			  struct error *error) {
	char sql[POSITION_TEXT_BYTES + 64];
	snprintf(sql, sizeof(sql), "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', %d)",
		 position_format(read, SOURCE_MYSQL).text, CATCH_UP_S);
	int status = database_query(database, span_of(sql), error);
	if (status == 0 && strcmp(database->row[0], "0") != 0)
		return error_set(error, SOURCE_OTHER_LOG,
				 "the server lacks transactions that were read: it was reset, or "
				 "took over without them");
	return status;
}

static int is_behind(struct database *database, const struct position *read, struct error *error) {
	struct position executed;
	int status = query_executed(database, &executed, error);
	return status < 0 ? status : !position_covers(read, &executed);
}

// MySQL cannot give the GTIDs at a place in its log, so an event there counts as new.
static int has_passed(UNUSED struct database *database, UNUSED const struct visible_log *visible,
		      UNUSED const struct event_parser *parser, UNUSED const struct position *read,
		      UNUSED struct error *error) {
	return false;
}

const struct dialect mysql_dialect = {query_visible,  is_visible, query_end,
				      check_position, is_behind,  has_passed};
