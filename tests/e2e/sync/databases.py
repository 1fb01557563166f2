# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Database servers of our own. Each reads no option file, and serves loopback alone."""

import contextlib
import getpass
import os
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import psycopg2
import pymysql

from harness import Process, free_port, require, run

PASSWORD = "s3cret #word"
# Debian has no MySQL server. tools/check-mysql sets this, and the tests then use it for MariaDB.
MYSQLD = os.environ.get("MEMLANE_MYSQLD")
USERS_TABLE = ("CREATE TABLE app.users (id INT PRIMARY KEY, name VARCHAR(300), "
               "revision BIGINT NOT NULL DEFAULT 1)")
ERRORS = pymysql.Error, psycopg2.Error


def query(session, statement):
    with session.cursor() as cursor:
        cursor.execute(statement)
        return () if cursor.description is None else tuple(cursor.fetchall())


class Database:
    process = None

    def __init__(self, directory):
        self.directory, self.port = directory, free_port()

    @classmethod
    @contextlib.contextmanager
    def running(cls, *arguments):
        with tempfile.TemporaryDirectory(prefix="memlane-test-", dir="/dev/shm") as directory:
            database = cls(Path(directory))
            try:
                database.create(*arguments)
                yield database
            finally:
                if database.process:
                    database.crash()

    def _start(self, *command, **options):
        def answers():
            with contextlib.suppress(*ERRORS):
                return self.sql("SELECT 1")
        self.process = Process(command, self.directory / "log", **options)
        self.process.wait_for(answers, "the database to start")

    def sql(self, *statements):
        """Runs statements in one session, and returns the rows of the last."""
        with contextlib.closing(self.connect()) as session:
            return [query(session, statement) for statement in statements][-1]

    def add_users(self, count):
        self.sql("INSERT INTO app.users SELECT seq, CONCAT('name', seq), 1 "
                 f"FROM {self.numbers(count)}")

    def users(self):
        return {f"user:{number}".encode(): name.encode()
                for number, name in self.sql("SELECT id, name FROM app.users")}

    @property
    def section(self):
        return f"[{self.kind}]\nport = {self.port}\npassword-file = password\n"


class BinlogDatabase(Database):
    begin_snapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT"
    convert_names = "ALTER TABLE app.users MODIFY name VARBINARY(300)"

    def create(self, server_id=1):
        self.flags = ["--no-defaults", f"--datadir={self.directory}/data",
                      f"--tmpdir={self.directory}", f"--user={getpass.getuser()}",
                      "--innodb-flush-method=fsync", "--skip-name-resolve", *self.own_flags]
        self.install()
        # A log name this short is one that Connector/C's own event parser fails on.
        self.flags += [f"--socket={self.directory}/socket", "--bind-address=127.0.0.1",
                       f"--port={self.port}", f"--server-id={server_id}", "--log-bin=b",
                       "--binlog-row-metadata=FULL", "--log-slave-updates", "--sync-binlog=1",
                       *self.log_flags]
        self.start()
        self.add_account("memlane_sync", f"REPLICATION SLAVE, {self.monitor_grants}, SELECT")

    def add_account(self, name, grants="USAGE"):
        self.sql("SET sql_log_bin = 0", f"DROP USER IF EXISTS {name}@'127.0.0.1'",
                 f"CREATE USER {name}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'",
                 f"GRANT {grants} ON *.* TO {name}@'127.0.0.1'")

    def start(self, *flags):
        self._start(self.server, *self.flags, *flags)

    def crash(self):
        self.process.kill()

    def connect(self):
        return pymysql.connect(unix_socket=f"{self.directory}/socket", user="root",
                               autocommit=True, charset="utf8mb4")

    def reset(self):
        self.sql("DROP DATABASE IF EXISTS app", "CREATE DATABASE app", USERS_TABLE)

    def add_table(self, name):
        self.sql(f"CREATE TABLE app.{name} (id INT PRIMARY KEY)")

    def naming(self, statement, keys):
        return f"{statement} /* memlane:delete {keys} */"

    @contextlib.contextmanager
    def setting(self, name, value):
        previous = self.sql(f"SELECT @@global.{name}")[0][0]
        self.sql(f"SET GLOBAL {name} = {value}")
        try:
            yield
        finally:
            self.sql(f"SET GLOBAL {name} = {previous!r}")

    @contextlib.contextmanager
    def slow_commits(self):
        """With no replica to answer, a semi-synchronous commit is logged 1 s before it is seen."""
        with self.setting(f"{self.semi_sync}_wait_point", "AFTER_SYNC"), \
                self.setting(f"{self.semi_sync}_timeout", 1000), \
                self.setting(f"{self.semi_sync}_enabled", 1):
            yield


class MariaDb(BinlogDatabase):
    kind, server, semi_sync = "mariadb", "/usr/sbin/mariadbd", "rpl_semi_sync_master"
    own_flags = "--innodb-log-file-size=16M", "--skip-ssl"
    log_flags = ("--binlog-format=ROW",)
    monitor_grants = "BINLOG MONITOR, SLAVE MONITOR"
    reset_log = "RESET MASTER"

    def install(self):
        require(shutil.which("mariadb-install-db"), "mariadb-server-core")
        run("mariadb-install-db", *self.flags, "--auth-root-authentication-method=normal",
            "--skip-test-db")

    def numbers(self, count):
        return f"app.seq_1_to_{count}"

    def end(self):
        return self.sql("SELECT @@gtid_binlog_pos")[0][0]

    def replicate(self, primary):
        self.sql(f"SET GLOBAL gtid_slave_pos = '{primary.end()}'",
                 "CHANGE MASTER TO master_host = '127.0.0.1', master_user = 'root', "
                 f"master_port = {primary.port}, master_use_gtid = slave_pos, master_ssl = 0",
                 "START SLAVE")

    def stop_replicating(self):
        self.sql("STOP SLAVE", "RESET SLAVE ALL")

    def catch_up_with(self, primary):
        assert self.sql(f"SELECT MASTER_GTID_WAIT('{primary.end()}', 20)") == ((0,),)


class MySql(BinlogDatabase):
    kind, server, semi_sync = "mysql", MYSQLD, "rpl_semi_sync_source"
    own_flags = "--innodb-redo-log-capacity=16M", "--mysqlx=0", "--performance-schema=0"
    log_flags = ("--gtid-mode=ON", "--enforce-gtid-consistency=ON",
                 "--binlog-rows-query-log-events", "--cte-max-recursion-depth=1000000",
                 "--plugin-load-add=semisync_source.so")
    monitor_grants = "REPLICATION CLIENT"

    def install(self):
        run(self.server, *self.flags, "--initialize-insecure")

    @property
    def is_8_0(self):
        return self.sql("SELECT VERSION()")[0][0].startswith("8.0.")

    @property
    def reset_log(self):
        return "RESET MASTER" if self.is_8_0 else "RESET BINARY LOGS AND GTIDS"

    def numbers(self, count):
        return ("(WITH RECURSIVE n (seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM n "
                f"WHERE seq < {count}) SELECT seq FROM n) numbers")

    def end(self):
        return self.sql("SELECT @@gtid_executed")[0][0]

    def replicate(self, primary):
        self.sql(f"SET GLOBAL gtid_purged = '{primary.end()}'",
                 "CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', "
                 f"source_user = 'memlane_sync', source_password = '{PASSWORD}', "
                 f"source_port = {primary.port}, source_auto_position = 1, "
                 "get_source_public_key = 1", "START REPLICA")

    def stop_replicating(self):
        self.sql("STOP REPLICA", "RESET REPLICA ALL")

    def catch_up_with(self, primary):
        assert self.sql(f"SELECT WAIT_FOR_EXECUTED_GTID_SET('{primary.end()}', 20)") == ((0,),)


class PostgreSql(Database):
    kind = "postgresql"
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
    convert_names = "ALTER TABLE app.users ALTER name TYPE text USING upper(name)"

    def create(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        require(found, "postgresql")
        self.programs = found[-1].parent
        # The server refuses to run as root.
        self.as_user = {"cwd": "/", **({"user": "nobody"} if os.geteuid() == 0 else {})}
        if "user" in self.as_user:
            shutil.chown(self.directory, "nobody")
        run(self.programs / "initdb", "--no-sync", "--username=root", "--encoding=UTF8",
            "--locale=C", "--auth-local=trust", "--auth-host=scram-sha-256", "--wal-segsize=1",
            self.directory / "data", **self.as_user)
        with open(self.directory / "data/postgresql.conf", "a") as settings:
            settings.write("wal_level = logical\nmax_slot_wal_keep_size = 1GB\n"
                           "shared_buffers = 32MB\nmax_wal_size = 1GB\n")
        self.start()
        self.add_account("memlane_sync", "REPLICATION")

    def add_account(self, name, attributes=""):
        self.sql(f"DROP ROLE IF EXISTS {name}",
                 f"CREATE ROLE {name} LOGIN {attributes} PASSWORD '{PASSWORD}'")

    def start(self):
        self._start(self.programs / "postgres", "-D", self.directory / "data", "-h", "127.0.0.1",
                    "-p", self.port, "-k", self.directory, **self.as_user)

    def crash(self):
        """It ends each process at once and saves nothing, but frees the shared memory."""
        self.process.stop(signal.SIGQUIT)

    def connect(self):
        session = psycopg2.connect(host=self.directory, port=self.port, user="root",
                                   dbname="postgres")
        session.autocommit = True
        return session

    def reset(self):
        self.drop_slots()
        self.sql("DROP PUBLICATION IF EXISTS memlane_sync", "DROP SCHEMA IF EXISTS app CASCADE",
                 "CREATE SCHEMA app", USERS_TABLE, "ALTER TABLE app.users REPLICA IDENTITY FULL",
                 "GRANT USAGE ON SCHEMA app TO memlane_sync",
                 "GRANT SELECT ON app.users TO memlane_sync",
                 "CREATE PUBLICATION memlane_sync FOR TABLE app.users")

    def drop_slots(self):
        self.process.wait_for(lambda: not self.sql("SELECT FROM pg_replication_slots WHERE active"),
                              "the slots to be free")
        self.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")

    def add_table(self, name, definition="(id INT PRIMARY KEY)"):
        self.sql(f"CREATE TABLE app.{name} {definition}",
                 f"GRANT SELECT ON app.{name} TO memlane_sync",
                 f"ALTER PUBLICATION memlane_sync ADD TABLE app.{name}")

    def numbers(self, count):
        return f"generate_series(1, {count}) seq"

    def naming(self, statement, keys):
        return f"{statement}; SELECT pg_logical_emit_message(true, 'memlane:delete', '{keys}')"

    def _reload(self, statement):
        """Returns once the server's processes have the new settings."""
        before = self.sql("SELECT pg_conf_load_time()")
        self.sql(statement, "SELECT pg_reload_conf()")
        self.process.wait_for(lambda: self.sql("SELECT pg_conf_load_time()") != before, "a reload")

    @contextlib.contextmanager
    def setting(self, name, value):
        self._reload(f"ALTER SYSTEM SET {name} = {value}")
        try:
            yield
        finally:
            self._reload(f"ALTER SYSTEM RESET {name}")

    @contextlib.contextmanager
    def slow_commits(self):
        """A commit is logged, and then waits unseen for a standby until it is cancelled."""
        cancel = threading.Timer(1, lambda: self.process.wait_for(lambda: self.sql(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"),
            "a commit that waits"))
        with self.setting("synchronous_standby_names", "'*'"):
            cancel.start()
            yield
            cancel.join()

    @property
    def section(self):
        return super().section + "database = postgres\n"


Binlog = MySql if MYSQLD else MariaDb
