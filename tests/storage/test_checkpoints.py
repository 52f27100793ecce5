"""SQLite before 3.51.3 can lose commits if a checkpoint runs beside another connection's write."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from deepwarm.storage import file as state_file
from tests.harness import Agent, started
from tests.sockets import eventually
from tests.storage.files import rows, sql


def write_megabytes(proxy, file, count):
    """Each conversation takes about a megabyte of the file, and is written before the next."""
    for stored in range(rows(file, "histories"), rows(file, "histories") + count):
        proxy.answer_with({"choices": [{"message": {"content": secrets.token_hex(1 << 20)}}]})
        Agent(proxy=proxy).ask()
        eventually(lambda stored=stored: rows(file, "histories") > stored)


def test_sqlite_starts_no_checkpoint_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("deepwarm.storage.writer.checkpoint", lambda *_: None)
    with started(file := tmp_path / "state.db") as proxy:
        before = file.stat().st_size
        write_megabytes(proxy, file, 6)
        assert file.stat().st_size == before


def test_during_a_checkpoint_nobody_can_write_and_anybody_can_read(tmp_path, monkeypatch):
    file, others_could = tmp_path / "state.db", []

    def can(statement):
        with closing(sqlite3.connect(file, timeout=0)) as other:
            try:
                return bool(other.execute(statement))
            except sqlite3.OperationalError:
                return False

    def watch(statement):
        if "wal_checkpoint" in statement:
            others_could.append((can("SELECT * FROM requests"), can("BEGIN IMMEDIATE")))

    def connect(path, connect=state_file.connect):
        database = connect(path)
        database.set_trace_callback(watch)
        return database

    monkeypatch.setattr(state_file, "connect", connect)
    with started(file) as proxy:
        write_megabytes(proxy, file, 6)
    assert set(others_could) == {(True, False)}


def test_the_log_stays_short_also_behind_a_link(tmp_path):
    with started(file := tmp_path / "state.db"):
        (link := tmp_path / "link.db").symlink_to(file)
    with started(link) as proxy:
        write_megabytes(proxy, file, 12)
        assert Path(f"{file}-wal").stat().st_size < 8 << 20
    assert sql(file, "PRAGMA integrity_check") == [("ok",)]
