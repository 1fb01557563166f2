// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/dialect.h"
#include "sync/delivery/source.h"

#include <inttypes.h>

static int query_visible(struct database *database, struct visible_log *visible,
			 struct error *error) {
	int status =
		database_query(database, SPAN("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'"), error);
	for (MYSQL_ROW row; (row = database->row) != NULL; database_next_row(database)) {
		if (strcasecmp(row[0], "binlog_snapshot_file") == 0)
			snprintf(visible->file, sizeof(visible->file), "%s", row[1]);
		else
			span_to_unsigned(span_of(row[1]), &visible->end.offset);
	}
	visible->end.file_number = file_number_of(span_of(visible->file));
	return status;
}

static bool is_visible(const struct visible_log *visible, const struct event_parser *parser) {
	return !file_position_is_past(parser->end, visible->end);
}

// Returns 1 and the GTID position at a place in the log, or 0 if the log has no such place.
static int query_position(struct database *database, const struct visible_log *visible,
			  struct file_position place, struct position *position,
			  struct error *error) {
	const char *file = visible->file, *dot = strrchr(file, '.');
	char stem[2 * NAME_MAX + 1], sql[sizeof(stem) + 128];
	mysql_real_escape_string(database->connection, stem, file, dot != NULL ? dot - file : 0);
	snprintf(sql, sizeof(sql), "SELECT BINLOG_GTID_POS('%s.%06" PRIu64 "', %" PRIu64 ")", stem,
		 place.file_number, place.offset);
	int status = database_query(database, span_of(sql), error);
	MYSQL_ROW row = database->row;
	return row && row[0] ? position_parse(position, SOURCE_MARIADB, span_of(row[0])) : status;
}

static int query_end(struct database *database, const struct visible_log *visible,
		     struct position *end, struct error *error) {
	int found = query_position(database, visible, visible->end, end, error);
	return found == 0 ? error_set(error, -EAGAIN, "mariadb gives no GTID position for its log")
			  : MIN(found, 0);
}

// `state` lists the log's last GTID for each pair of domain and server. It must cover ours in each
// domain that it has. It need not have them all, because an operator can drop an unused one.
static bool state_covers(struct span state, const struct position *read) {
	bool is_listed[POSITION_ENTRY_LIMIT] = {0};
	size_t listed_count = 0, covered_count = 0;
	while (state.length > 0) {
		struct position one;
		if (!position_parse(&one, SOURCE_MARIADB, span_take_until(&state, SPAN(","))) ||
		    one.count == 0)
			continue;
		const struct commit_id *last = one.last,
				       *ours = position_find(read, last->partition);
		if (ours == NULL)
			continue;
		listed_count += !is_listed[ours - read->last];
		is_listed[ours - read->last] = true;
		covered_count +=
			ours->server_id == last->server_id && ours->sequence <= last->sequence;
	}
	return read->count == 0 || (covered_count > 0 && covered_count == listed_count);
}

// After RESET MASTER the server accepts any position for its empty log, and sends a reader of the
// old log nothing but heartbeats. So the daemon has to ask.
static int check_position(struct database *database, const struct position *read,
			  struct error *error) {
	int status = database_query(database, SPAN("SELECT @@gtid_binlog_state"), error);
	if (database->row != NULL && !state_covers(span_of(database->row[0]), read))
		return error_set(error, SOURCE_OTHER_LOG,
				 "the binary log no longer has the saved position: it was reset, "
				 "or is another server's");
	return status;
}

static int is_behind(struct database *database, const struct position *read, struct error *error) {
	int status = check_position(database, read, error);
	if (status == 0)
		status = database_query(database, SPAN("SELECT @@gtid_binlog_pos"), error);
	struct position end;
	return status < 0 ? status
			  : position_parse(&end, SOURCE_MARIADB, span_of(database->row[0])) &&
				    !position_covers(read, &end);
}

static int has_passed(struct database *database, const struct visible_log *visible,
		      const struct event_parser *parser, const struct position *read,
		      struct error *error) {
	struct position before;
	int found = query_position(database, visible, parser->end, &before, error);
	return found <= 0 ? found
			  : position_covers(read, &before) && !position_covers(&before, read);
}

const struct dialect mariadb_dialect = {query_visible,  is_visible, query_end,
					check_position, is_behind,  has_passed};
