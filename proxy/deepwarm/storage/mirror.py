"""Copies the store and the ledger to the state file, and back.

A branch's row holds numbers in place of its messages and tools. Each of those is a *piece*, written
once however many branches have it, so a request costs the file only its new tail.
"""

import sqlite3
from itertools import count, islice
from typing import Any, NamedTuple, TypeVar

import msgspec
import zstandard

from deepwarm.core import Core
from deepwarm.history.step import Step
from deepwarm.ledger.totals import MAX_ENTRIES
from deepwarm.prompt import Message
from deepwarm.settings import State
from deepwarm.storage import format1, rows
from deepwarm.storage.rows import Piece

_DAY = 86_400
_TIDY_SECONDS = 600
# Deletes the oldest entries, past so many bytes of newer ones.
_TRIM_ENTRIES = """
    DELETE FROM entries WHERE number IN (
        SELECT number FROM (
            SELECT number, sum(length(data)) OVER (ORDER BY number DESC) AS total FROM entries
        ) WHERE total > ?
    )
"""
_T = TypeVar("_T")


class _Written(NamedTuple):
    piece: Piece  # kept alive, so that its id stays its own
    number: int


class Mirror:
    def __init__(self, database: sqlite3.Connection, core: Core, settings: State) -> None:
        self._database, self._core, self._settings = database, core, settings
        self._pieces: dict[int, _Written] = {}  # by id in memory
        self._branches: dict[str, set[int]] = {}  # the ids of the pieces of each
        self._left_out: set[str] = set()  # branches that can't be written, or have no room
        self._unread: set[int] = set()  # the pieces of branches that couldn't be loaded
        self.crowded = False  # whether anything has been dropped for room
        self._numbers = count(1)
        self._recorded = 0
        self._tidied = 0.0

    def load(self, now: float) -> None:
        query, ledger = self._database.execute, self._core.ledger
        meta = dict(query("SELECT key, value FROM meta"))
        currency = self._core.settings.prices.currency
        if meta.get("currency", currency) != currency:
            raise ValueError(f"its figures are in {meta['currency']}, not in {currency}")
        if "accounts" in meta:
            ledger.accounts = rows.accounts_of(_unpack(meta["accounts"], format1.Accounts))
        ledger.recorded = self._recorded = meta.get("recorded", 0)
        entries = query("SELECT data FROM entries ORDER BY number")
        ledger.entries.extend(rows.entry_of(_unpack(data, format1.Entry)) for (data,) in entries)
        self._numbers = count(query("SELECT coalesce(max(id), 0) + 1 FROM pieces").fetchone()[0])
        loaded: dict[int, Any] = {}
        for name, at, data in query("SELECT id, at, data FROM branches ORDER BY at").fetchall():
            try:
                branch = self._read_branch(name, at, data, loaded)
            except RecursionError:
                continue
            if at >= self._oldest(now):
                self._core.store.restore(branch)
        self._unread = {number for (number,) in query("SELECT id FROM pieces")} - loaded.keys()
        ledger.forget_before(self._oldest(now))

    def _read_branch(self, name: str, at: float, data: bytes, loaded: dict[int, Any]) -> Step:
        used = self._branches[name] = set()

        def piece(number: int | None, kind: Any = Message) -> Any:
            if number is None:
                return None
            if number not in loaded:
                found = self._database.execute("SELECT data FROM pieces WHERE id = ?", (number,))
                (packed,) = found.fetchone() or (b"",)
                value = loaded[number] = _unpack(packed, kind, share_text=True)
                self._pieces.setdefault(id(value), _Written(value, number))
            used.add(id(loaded[number]))
            return loaded[number]

        return rows.step_of(name, at, _unpack(data, format1.Branch), piece)

    def save(self, now: float) -> None:
        """Bring the file up to date in one transaction. If that fails, the next call retries."""
        ledger = self._core.ledger
        tidy = now - self._tidied >= _TIDY_SECONDS
        if ledger.recorded == self._recorded and not tidy:
            return
        with self._core.lock:
            if tidy:
                ledger.forget_before(self._oldest(now))
            branches = [tip for found in self._core.store for tip in reversed(found.tips)]
            recorded = ledger.recorded
            new = list(islice(reversed(ledger.entries), recorded - self._recorded))
            accounts = msgspec.json.encode(rows.accounts_row(ledger.accounts))
        before = dict(self._pieces), dict(self._branches), set(self._left_out)
        execute = self._database.execute
        try:
            execute("BEGIN")
            for number, entry in enumerate(reversed(new), start=recorded - len(new) + 1):
                execute(
                    "INSERT INTO entries VALUES (?, ?, ?)",
                    (number, entry.at, _pack(rows.entry_row(entry))),
                )
            self._database.executemany("DELETE FROM pieces WHERE id = ?", zip(self._unread))
            old = (recorded - MAX_ENTRIES, self._oldest(now))
            execute("DELETE FROM entries WHERE number <= ? OR at < ?", old)
            currency = self._core.settings.prices.currency
            meta = {
                "accounts": _pack(msgspec.Raw(accounts)),
                "recorded": recorded,
                "currency": currency,
            }
            self._database.executemany("REPLACE INTO meta VALUES (?, ?)", meta.items())
            self._save_branches(
                [b for b in branches if b.at >= self._oldest(now) and not b.lineage.has_key]
            )
            execute("COMMIT")
        except BaseException:
            self._pieces, self._branches, self._left_out = before
            self._database.rollback()
            raise
        self._recorded, self._unread = recorded, set()
        self._tidied = now if tidy else self._tidied

    def _save_branches(self, branches: list[Step]) -> None:
        """Make the file hold these, or as many of the last ones as it has room for."""
        self._left_out &= {branch.id for branch in branches}
        for branch in branches:
            if branch.id not in self._branches and branch.id not in self._left_out:
                try:
                    self._write_branch(branch)
                except (RecursionError, UnicodeError):
                    self._left_out.add(branch.id)
        wanted = [branch for branch in branches if branch.id not in self._left_out]
        self._drop(self._branches.keys() - {branch.id for branch in wanted})
        room = self._settings.max_mb * 2**20
        if self._file_size() > room:
            self.crowded = True
            self._database.execute(_TRIM_ENTRIES, (room / 4,))
        while wanted and self._file_size() > room:
            some = len(wanted) // 20 + 1
            oldest, wanted = {branch.id for branch in wanted[:some]}, wanted[some:]
            self._left_out |= oldest
            self._drop(oldest)

    def _write_branch(self, branch: Step) -> None:
        used = self._branches[branch.id] = set()

        def number(piece: Piece) -> int:
            if id(piece) not in self._pieces:
                packed = _pack(_piece_row(piece))
                new = self._pieces[id(piece)] = _Written(piece, next(self._numbers))
                self._database.execute("INSERT INTO pieces VALUES (?, ?)", (new.number, packed))
            used.add(id(piece))
            return self._pieces[id(piece)].number

        data = _pack(rows.step_row(branch, number))
        self._database.execute(
            "INSERT INTO branches VALUES (?, ?, ?)", (branch.id, branch.at, data)
        )

    def _drop(self, names: set[str]) -> None:
        orphans = set().union(*(self._branches.pop(name) for name in names))
        for used in self._branches.values() if orphans else ():
            orphans -= used
        numbers = [(self._pieces.pop(key).number,) for key in orphans]
        self._database.executemany("DELETE FROM branches WHERE id = ?", [(name,) for name in names])
        self._database.executemany("DELETE FROM pieces WHERE id = ?", numbers)

    def _file_size(self) -> int:
        names = ("page_count", "freelist_count", "page_size")
        pages, free, size = (self._database.execute(f"PRAGMA {n}").fetchone()[0] for n in names)
        return int((pages - free) * size)

    def _oldest(self, now: float) -> float:
        return now - self._settings.max_days * _DAY


def _piece_row(piece: Piece) -> object:
    kind = format1.Message if isinstance(piece, Message) else tuple[format1.Tool, ...]
    return msgspec.convert(msgspec.to_builtins(piece), kind)


def _pack(value: object) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(
        msgspec.json.encode(value)
    )


def _unpack(data: bytes, kind: type[_T], share_text: bool = False) -> _T:
    try:
        text = zstandard.decompress(data)
    except (zstandard.ZstdError, TypeError):
        raise ValueError("a row is damaged") from None
    if not share_text:
        return msgspec.json.decode(text, type=kind)
    return msgspec.convert(_shared(msgspec.json.decode(text), {}), kind)


def _shared(value: Any, seen: dict[str, str]) -> Any:
    """A value whose equal strings are one object, as a message's text and its wire's were."""
    if isinstance(value, dict):
        return {key: _shared(item, seen) for key, item in value.items()}
    if isinstance(value, list):
        return [_shared(item, seen) for item in value]
    return seen.setdefault(value, value) if isinstance(value, str) else value
