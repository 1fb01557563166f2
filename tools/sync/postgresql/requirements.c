// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/postgresql/requirements.h"

#include "sync/postgresql/connection.h"

#include <errno.h>

// The first release whose pgoutput sends messages.
#define LEAST_VERSION 140000

// clang-format off

// A row of this query, and of `table_problems`, says whether a problem hides changes, and what it is.
// $1 is the slot and $2 the publication.
static const char server_problems[] =
	"SELECT true, 'the server needs wal_level=logical, and then a restart; run: ' || "
	"  'ALTER SYSTEM SET wal_level = logical' WHERE current_setting('wal_level') <> 'logical' "
	"UNION ALL SELECT false, format('the account may not replicate; run: ' || "
	"  'ALTER ROLE %I REPLICATION', rolname) FROM pg_roles "
	"  WHERE rolname = current_user AND NOT rolreplication AND NOT rolsuper AND NOT EXISTS "
	"    (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'member')) "
	"UNION ALL SELECT false, 'the slot could fill the disk while the daemon is down. Choose a ' || "
	"  'limit that the disk has room for, and then call pg_reload_conf(); run: ' || "
	"  'ALTER SYSTEM SET max_slot_wal_keep_size = ''10GB''' "
	"  WHERE current_setting('max_slot_wal_keep_size') = '-1' "
	"UNION ALL SELECT false, format('the server has no free slot, and then needs a restart; run: ' || "
	"  'ALTER SYSTEM SET max_replication_slots = %s', count(*) + 10) FROM pg_replication_slots "
	"  WHERE slot_name <> $1::text "
	"  HAVING count(*) >= current_setting('max_replication_slots')::int "
	"UNION ALL SELECT false, 'the server allows no replication, and then needs a restart; run: ' || "
	"  'ALTER SYSTEM SET max_wal_senders = 10' WHERE current_setting('max_wal_senders') = '0' "
	"UNION ALL SELECT false, 'only from version 16 can a standby be followed; name its primary' "
	"  WHERE pg_is_in_recovery() AND current_setting('server_version_num')::int < 160000 "
	"UNION ALL SELECT true, format('the publication is missing; run: ' || "
	"  'CREATE PUBLICATION %I WITH (publish_via_partition_root)', $2::text) "
	"  WHERE NOT EXISTS (SELECT FROM pg_publication WHERE pubname = $2::text) "
	"UNION ALL SELECT true, format('the publication leaves changes out; run: ALTER PUBLICATION %I ' || "
	"  'SET (publish = ''insert, update, delete, truncate'')', pubname) FROM pg_publication "
	"  WHERE pubname = $2::text AND NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate) ";

// The end of the WAL, how much the slot keeps, and whether that is over half of what it may.
static const char wal_state[] =
	"SELECT lsn, round(lsn - restart_lsn), safe_wal_size < lsn - restart_lsn "
	"FROM (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
	"  ELSE pg_current_wal_flush_lsn() END AS lsn) wal "
	"LEFT JOIN pg_replication_slots ON slot_name = $1 ";

// $1 is the publication, and then come a rule's schema, table and columns. `part` has the table and
// its partitions.
#define ABOUT_TABLE \
	"WITH RECURSIVE root AS (SELECT c.*, format('%I.%I', nspname, relname) AS name FROM pg_class c " \
	"  JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $2::text AND relname = $3::text), " \
	"tree AS (SELECT oid FROM root " \
	"  UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid), " \
	"part AS (SELECT c.*, format('%I.%I', nspname, relname) AS name FROM tree " \
	"  JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace), " \
	"used AS (SELECT unnest(string_to_array($4::text, chr(31))) AS name), " \
	"attribute AS (SELECT a.*, used.name FROM used JOIN pg_attribute a " \
	"  ON lower(attname) = lower(used.name) AND attnum > 0 AND attrelid IN (SELECT oid FROM tree)) "

static const char table_problems[] =
	ABOUT_TABLE
	", published AS (SELECT to_jsonb(t) AS entry FROM pg_publication_tables t "
	"  WHERE pubname = $1::text AND schemaname = $2::text AND tablename = $3::text) "
	"SELECT true, format('there is no table %s.%s; write it as the catalog does', $2, $3) "
	"  WHERE NOT EXISTS (SELECT FROM root) "
	"UNION ALL SELECT true, format('%s is not a logged table; give rules to those under it', name) "
	"  FROM part WHERE relkind NOT IN ('r', 'p') OR relpersistence <> 'p' "
	"UNION ALL SELECT true, format('%s inherits from %s; give it a rule in that table''s place', "
	"  part.name, root.name) FROM part, root WHERE part.oid <> root.oid AND NOT part.relispartition "
	"UNION ALL SELECT false, format('%s has no column ''%s'' that the log gives: check the name, ' || "
	"  'and that it is not generated', root.name, used.name) FROM root, used WHERE 1 <> (SELECT count(*) "
	"    FROM attribute WHERE attrelid = root.oid AND name = used.name AND attgenerated = '') "
	"UNION ALL SELECT relispartition, format('the log lacks the old values of %s; run: ' || "
	"  'ALTER TABLE %1$s REPLICA IDENTITY FULL', name) FROM part "
	"  WHERE relkind IN ('r', 'p') AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index "
	"    WHERE indrelid = part.oid AND indimmediate "
	"    AND CASE relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END "
	"    AND ARRAY(SELECT attnum FROM attribute WHERE attrelid = part.oid) "
	"      <@ (indkey::int2[])[0:indnkeyatts - 1]) "
	"UNION ALL SELECT true, format('%s is partitioned; run: ALTER PUBLICATION %I ' || "
	"  'SET (publish_via_partition_root)', name, pubname) FROM root, pg_publication "
	"  WHERE relkind = 'p' AND pubname = $1 AND NOT pubviaroot "
	"UNION ALL SELECT true, format('%s is not published; run: ALTER PUBLICATION %I ADD TABLE %1$s', "
	"  name, $1) FROM root WHERE relkind IN ('r', 'p') AND NOT EXISTS (SELECT FROM published) "
	"  AND NOT EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid "
	"    WHERE prrelid = root.oid AND pubname = $1 AND relkind = 'p' AND NOT pubviaroot) "
	"UNION ALL SELECT true, format('the publication has only some rows of %s; remove its WHERE', name) "
	"  FROM root, published WHERE entry ->> 'rowfilter' IS NOT NULL ";

static const char bootstrap_problems[] =
	ABOUT_TABLE
	"SELECT false, format('a bootstrap needs a primary key; add one to %s', name) FROM root "
	"  WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = root.oid AND indisprimary) "
	"  AND $1::text IS NOT NULL "
	"UNION ALL SELECT false, format('the account lacks a privilege; run: ' || "
	"  'GRANT USAGE ON SCHEMA %I TO %I', $2, current_user) FROM root "
	"  WHERE NOT has_schema_privilege(relnamespace, 'USAGE') "
	"UNION ALL SELECT false, format('the account lacks a privilege; run: GRANT SELECT ON %s TO %I', "
	"  name, current_user) FROM root WHERE NOT has_table_privilege(oid, 'SELECT') ";

// It changes if the table is replaced, gains or loses a partition, has its values converted, loses a
// column, or was out of the publication for a time. It is above those of enum table_state.
static const char table_state[] =
	ABOUT_TABLE
	"SELECT (hashtextextended(concat_ws(';', "
	"  (SELECT string_agg(oid || ' ' || relfilenode, ',' ORDER BY oid) FROM part), "
	"  (SELECT count(*) FROM pg_attribute, root WHERE attrelid = root.oid AND attisdropped), "
	"  (SELECT string_agg(p.oid || ' ' || p.xmin::text || ' ' || coalesce(r.oid, 0), ',') "
	"    FROM pg_publication p LEFT JOIN pg_publication_rel r "
	"    ON prpubid = p.oid AND prrelid IN (SELECT oid FROM root) WHERE pubname = $1::text) "
	"), 0) & 9223372036854775807) | 4 ";

// clang-format on

static int add_problems(struct connection *connection, const char *sql,
			const char *const *parameters, size_t rule_index, struct findings *findings,
			struct error *error) {
	int count = connection_query(connection, sql, parameters, error);
	for (int row = 0; row < count; row++)
		findings_add(findings,
			     connection_is_true(connection, row, 0) ? FINDING_HIDES : FINDING_FAULT,
			     rule_index, "%s", connection_value(connection, row, 1).data);
	return MIN(count, 0);
}

static int check_wal(struct connection *connection, const char *slot, struct findings *findings,
		     struct error *error) {
	int status = connection_query(connection, wal_state, PARAMETERS(slot), error);
	if (status <= 0)
		return status;
	position_parse(&findings->end, SOURCE_POSTGRESQL, connection_value(connection, 0, 0));
	span_to_unsigned(connection_value(connection, 0, 1), &findings->retained_wal_bytes);
	findings->is_near_log_limit = connection_is_true(connection, 0, 2);
	return 0;
}

static int check_table(struct connection *connection, const char *publication,
		       const struct rule *rule, struct findings *findings, struct error *error) {
	struct rule_texts texts;
	rule_texts_of(&texts, rule);
	const char *const *parameters =
		PARAMETERS(publication, texts.schema, texts.table, texts.columns);
	int status =
		add_problems(connection, table_problems, parameters, rule->index, findings, error);
	if (status == 0 && rule->bootstrap)
		status = add_problems(connection, bootstrap_problems, parameters, rule->index,
				      findings, error);
	if (status == 0)
		status = connection_query(connection, table_state, parameters, error);
	if (status > 0)
		span_to_unsigned(connection_value(connection, 0, 0),
				 &findings->tables.of[rule->index]);
	return MIN(status, 0);
}

int postgresql_check(const struct sync_settings *settings, struct findings *findings,
		     struct error *error) {
	const struct database_settings *database = &settings->database;
	struct connection connection = {0};
	int status = connection_open(&connection, settings, false, error);
	if (status == 0 && PQserverVersion(connection.handle) < LEAST_VERSION)
		status = error_set(error, -EINVAL, "memlane-sync needs PostgreSQL 14 or later");
	if (status == 0)
		status = add_problems(&connection, server_problems,
				      PARAMETERS(database->slot, database->publication), ALL_KEYS,
				      findings, error);
	for (size_t i = 0; i < settings->rule_count && status == 0; i++)
		status = check_table(&connection, database->publication, settings->rules[i],
				     findings, error);
	if (status == 0)
		status = check_wal(&connection, database->slot, findings, error);
	connection_close(&connection);
	return status;
}
