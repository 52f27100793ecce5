"""The thread that writes what is new to the state file."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deepwarm.dialects import Dialect
from deepwarm.history.lessons import Key
from deepwarm.history.step import Step
from deepwarm.ledger.entries import Entry
from deepwarm.settings import State
from deepwarm.storage import retention
from deepwarm.storage.entry_rows import correct_entry, write_entries
from deepwarm.storage.file import checkpoint, transaction
from deepwarm.storage.format2 import insert
from deepwarm.storage.glance import peak_hours
from deepwarm.storage.step_rows import write_step

_INTERVAL_SECONDS = 0.1
_RETRY_SECONDS = 5
_EXPIRY_SECONDS = 600
_DAY = 86_400
# While the file can't be written, the queues grow to these lengths. Anything more is not stored.
_MAX_STEPS, _MAX_LESSONS, _MAX_ENTRIES = 1000, 10_000, 100_000


class _NewStep(NamedTuple):
    step: Step
    parent: Step | None
    dialect: Dialect


class Writer:
    def __init__(
        self,
        database: sqlite3.Connection,
        path: Path,
        limits: State,
        warn: Callable[[str], None],
        is_peak: Callable[[float], bool] | None,
    ) -> None:
        self._database, self._path, self._limits, self._warn = database, path, limits, warn
        self._is_peak = is_peak
        self._run = secrets.token_hex(8)
        self._lock = threading.Lock()  # It guards the next six fields, and is never held for I/O.
        self._steps: list[_NewStep] = []
        self._entries: list[Entry] = []
        self._lessons: dict[Key, tuple[float, bytes]] = {}
        self._corrections: list[tuple[str, float]] = []
        self._damaged: list[str] = []
        self._written = 0
        self._too_large: set[str] = set()  # Each of these trees is larger than `state.max_mb`.
        self._expired_at, self._opened = 0.0, path.stat()
        self._warnings: set[str] = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def add_step(self, step: Step, parent: Step | None, dialect: Dialect) -> None:
        with self._lock:
            if len(self._steps) < _MAX_STEPS:
                self._steps.append(_NewStep(step, parent, dialect))

    def add_entry(self, entry: Entry) -> None:
        with self._lock:
            if len(self._entries) < _MAX_ENTRIES:
                self._entries.append(entry)

    def add_correction(self, conversation: str, at: float) -> None:
        """A correction is written together with the next entry, whose request caused it."""
        with self._lock:
            self._corrections.append((conversation, at))

    def add_lesson(self, key: Key, lesson: bytes, at: float) -> None:
        with self._lock:
            if len(self._lessons) < _MAX_LESSONS:
                self._lessons[key] = at, lesson

    def discard(self, tree: str) -> None:
        """Drop a tree with a damaged row, so that its next step is written whole."""
        with self._lock:
            self._damaged.append(tree)

    def warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            self._warn(warning)

    def unwritten_steps(self) -> list[Step]:
        with self._lock:
            return [new.step for new in self._steps]

    def missing_from(self, snapshot: sqlite3.Connection) -> list[Entry]:
        """List this process's entries that a snapshot lacks.

        Call this before any other read. SQLite fixes a snapshot at its first read, so an entry
        that was written after that read would be neither in the snapshot nor in this list.
        """
        with self._lock:
            first, waiting = self._written, list(self._entries)
        found = snapshot.execute("SELECT written FROM runs WHERE id = ?", (self._run,)).fetchone()
        return waiting[max(found[0] - first, 0) :] if found else waiting

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _keep_writing(self) -> None:
        failing = last = False
        while not last:
            last = self._stop.wait(_RETRY_SECONDS if failing else _INTERVAL_SECONDS)
            try:
                self._write(time.time())
            except Exception as error:
                if not failing or last:
                    self._warn(f"can't write {self._path}: {error}. What is new is only in memory.")
                failing = True
            else:
                if failing:
                    self._warn(f"{self._path} is up to date again.")
                failing = False

    def _write(self, now: float) -> None:
        """Each part is a transaction, so that trouble with the prompts can't hold up the ledger."""
        expiry_is_due = now - self._expired_at >= _EXPIRY_SECONDS
        if not (self._steps or self._entries or self._lessons or self._damaged or expiry_is_due):
            return
        if not os.path.samestat(self._path.stat(), self._opened):
            raise OSError("it has been replaced")
        self._write_entries(now)
        whole = self._write_steps()
        hours = peak_hours(self._is_peak, now) if expiry_is_due else ""
        with transaction(self._database):
            if expiry_is_due:
                insert(self._database, "meta", {"key": "peak_hours", "value": hours})
                retention.expire(self._database, now - self._limits.max_days * _DAY)
            dropped = retention.shrink(self._database, self._limits.max_mb * 2**20)
        self._expired_at = now if expiry_is_due else self._expired_at
        if dropped is not None:
            # A tree that is dropped as soon as it is written is too large for the file. Remember
            # it, or it would be written whole and dropped again with every request.
            if len(whole) == 1:
                self._too_large |= whole & dropped
            self.warn_once(
                f"{self._path} has reached state.max_mb, so the oldest in it is dropped."
            )
        checkpoint(self._database, self._path)

    def _write_entries(self, now: float) -> None:
        corrections = self._corrections[:]
        if entries := self._entries[:]:
            with transaction(self._database):
                write_entries(self._database, entries, self._run)
                for conversation, at in corrections:
                    correct_entry(self._database, conversation, at)
                run = {"id": self._run, "at": now, "written": self._written + len(entries)}
                insert(self._database, "runs", run)
            with self._lock:
                del self._entries[: len(entries)], self._corrections[: len(corrections)]
                self._written += len(entries)

    def _write_steps(self) -> set[str]:
        """Return the trees in which a step was written whole."""
        with self._lock:
            steps, damaged = self._steps[:], self._damaged[:]
            lessons, self._lessons = self._lessons, {}
        whole = set()
        with transaction(self._database):
            retention.drop_trees(self._database, damaged)
            rows = [(*key, *lesson) for key, lesson in lessons.items()]
            self._database.executemany("REPLACE INTO learned VALUES (?, ?, ?, ?, ?)", rows)
            for new in steps:
                # Skip a step that can't be encoded, so that the others are still written.
                with suppress(RecursionError, UnicodeError):
                    name = new.step.lineage.tree
                    if name not in self._too_large and write_step(self._database, *new):
                        whole.add(name)
        with self._lock:
            del self._steps[: len(steps)], self._damaged[: len(damaged)]
        return whole
