"""Every node commits read-modify-write transactions to one database with a rollback journal."""

import sqlite3
from contextlib import closing
from pathlib import Path

import workload

COMMITS = 30


def connect(directory: Path = Path()) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(directory / "jobs.db", timeout=60, isolation_level=None))


def commit_many(node: int, _nodes: int) -> None:
    with connect() as database:
        for _ in range(COMMITS):
            database.execute("BEGIN IMMEDIATE")
            (count,) = database.execute("SELECT value FROM counter").fetchone()
            database.execute("UPDATE counter SET value = ?", (count + 1,))
            database.execute("INSERT INTO log VALUES (?, ?, randomblob(1500))", (count, node))
            database.execute("COMMIT")
            database.executescript("BEGIN IMMEDIATE; UPDATE counter SET value = -1; ROLLBACK")


def write(mounts: list[Path]) -> None:
    with connect(mounts[0]) as database:
        database.executescript("""
            PRAGMA journal_mode = DELETE;
            CREATE TABLE counter (value);
            CREATE TABLE log (turn INTEGER PRIMARY KEY, node, payload);
            INSERT INTO counter VALUES (0);
        """)
    workload.on_every_node(mounts, commit_many)


def verify(nodes: int) -> None:
    assert not Path("jobs.db-journal").exists()
    with connect() as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT value FROM counter").fetchall() == [(nodes * COMMITS,)]
        commits = database.execute("SELECT node, count(*) FROM log GROUP BY node").fetchall()
        assert commits == [(node, COMMITS) for node in range(nodes)]


if __name__ == "__main__":
    workload.main(write, verify)
