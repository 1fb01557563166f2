# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Writers and look-aside readers at work, while the daemon, caches and database are killed.

MEMLANE_SYNC_SECONDS makes a run longer, and MEMLANE_SYNC_SEED gives it other faults.
"""

import contextlib
import os
import random
import signal
import time

import pytest

from .application import Application
from .databases import ERRORS, query
from .rig import USERS, running

ROWS = 300
SECONDS = float(os.environ.get("MEMLANE_SYNC_SECONDS", 8))
SEED = int(os.environ.get("MEMLANE_SYNC_SEED", 9))
# A reader's transaction lasts far less than this.
FLAGS = "--second-delete", 2


def until_over(work):
    """A job that does `work` over and over, also while the database is away."""
    def job(is_over):
        while not is_over():
            try:
                work(is_over)
            except ERRORS:
                time.sleep(0.02)
    return job


def writer(database, choice, duration_s):
    """Writes narrow to fewer rows as time passes, so a later one does not mend an early loss."""
    started = time.monotonic()

    def write(is_over):
        with contextlib.closing(database.connect()) as session:
            while not is_over():
                left = max(0.05, 1 - (time.monotonic() - started) / duration_s)
                number, name = choice.randint(1, int(ROWS * left)), choice.random()
                remove = f"DELETE FROM app.users WHERE id = {number}"
                for statement in choice.choices([
                        [f"UPDATE app.users SET name = '{name}' WHERE id = {number}"], [remove],
                        ["BEGIN", remove, f"INSERT INTO app.users VALUES ({number}, '{name}', 1)",
                         choice.choice(["COMMIT", "COMMIT", "ROLLBACK"])]], [6, 1, 3])[0]:
                    query(session, statement)
                time.sleep(0.002)
    return until_over(write)


def reader(region, database, choice, cluster):
    """It loads inside a transaction, and so often from a snapshot that is already old."""
    def read(is_over):
        with Application(region, database, cluster=cluster) as application:
            while not is_over():
                query(application.local, database.begin_snapshot)
                end = time.monotonic() + 0.05
                while time.monotonic() < end:
                    application.read(choice.randint(1, ROWS))
                query(application.local, "COMMIT")
    return until_over(read)


def load(region, database, duration_s):
    choices = [random.Random(SEED + number) for number in range(4)]
    return running(*(writer(database, choice, duration_s) for choice in choices[:2]),
                   reader(region, database, choices[2], "c0"),
                   reader(region, database, choices[3], "c1"))


@pytest.fixture
def filled(database, region):
    database.add_users(ROWS)
    region.lay_out(clusters=2, servers=2)
    region.follow(database.section + USERS)
    return region


def test_cache_agrees_with_the_database_after_random_kills(database, filled):
    region, faults = filled, random.Random(SEED)
    daemons = [region.start(*FLAGS)]

    def kill_daemon():
        daemons[-1].kill()
        time.sleep(faults.uniform(0, 0.2))
        daemons.append(region.start(*FLAGS))

    def kill_database():
        database.crash()
        database.start()

    def reload_daemon():
        daemons[-1].send_signal(signal.SIGHUP)

    def await_save():
        """Without new positions, each start would delete every key again and hide any fault."""
        before = region.position()["resume"]
        daemons[-1].wait_for(lambda: region.position()["resume"] != before, "a new position")

    with load(region, database, SECONDS):
        end, rounds = time.monotonic() + SECONDS, 0
        while rounds == 0 or time.monotonic() < end:
            for fault in faults.sample([kill_daemon, kill_daemon, kill_database, reload_daemon], 4):
                time.sleep(faults.uniform(0.1, 0.4))
                victim = faults.randrange(len(region.servers))
                region.servers[victim].kill()
                time.sleep(faults.uniform(0.1, 0.3))
                fault()
                region.revive(victim)
            rounds += 1
            await_save()
        await_save()
    daemons[-1].kill()
    log = region.drain() + "".join(daemon.log for daemon in daemons)
    wrong, cached = region.differences(database, ROWS)
    print(f"{rounds} rounds of 8 faults; {cached} values are cached")
    assert wrong == [] and cached > ROWS / 4
    assert "lost" not in log, "a flush would hide a change that was missed"


def test_cache_disagrees_without_the_daemon(database, filled):
    with load(filled, database, SECONDS):
        database.process.wait_for(lambda: len(filled.differences(database, ROWS)[0]) > 20,
                                  "values to go stale")
    assert filled.differences(database, ROWS)[0]
