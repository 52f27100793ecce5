"""Copies the store and the ledger to the state file, and back.

A branch's row holds numbers in place of its messages and tools. Each of those is a *piece*, written
once however many branches have it, so a request costs the file only its new tail.
"""

import sqlite3
from itertools import count, islice
from typing import Any, NamedTuple, TypeVar

import msgspec
import zstandard
from msgspec import Struct, structs

from deepwarm.history.branch import Aided, Branch, Gate, Slot, Summary, Units
from deepwarm.ledger.entries import MAX_ENTRIES, Accounts, Entry
from deepwarm.pipeline import Pipeline
from deepwarm.prompt import Message, Options, Prompt, Tool
from deepwarm.settings import State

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
_Piece = Message | tuple[Tool, ...]
_T = TypeVar("_T")


class _PromptRow(Struct):
    model: str
    messages: list[int]
    tools: int
    options: Options


class _SlotRow(Struct, array_like=True):
    said: int | None
    sent: list[int]
    wrote: int | None
    tells: dict[int, tuple[str, ...]] | None
    spared: int
    duplicate: bool


class _BranchRow(Struct):
    conversation: str
    scope: str
    model: str
    said: _PromptRow
    sent: _PromptRow
    slots: list[_SlotRow]
    reply: int | None
    input_tokens: int | None
    units: Units
    disabled: frozenset[str]
    summary: Summary | None
    gate: Gate
    aided: Aided
    interrupted: bool


class _Written(NamedTuple):
    piece: _Piece  # kept alive, so that its id stays its own
    number: int


class Mirror:
    def __init__(self, database: sqlite3.Connection, pipeline: Pipeline, settings: State) -> None:
        self._database, self._pipeline, self._settings = database, pipeline, settings
        self._pieces: dict[int, _Written] = {}  # by id in memory
        self._branches: dict[str, set[int]] = {}  # the ids of the pieces of each
        self._left_out: set[str] = set()  # branches that can't be written, or have no room
        self._unread: set[int] = set()  # the pieces of branches that couldn't be loaded
        self.crowded = False  # whether anything has been dropped for room
        self._numbers = count(1)
        self._recorded = 0
        self._tidied = 0.0

    def load(self, now: float) -> None:
        query, ledger = self._database.execute, self._pipeline.ledger
        meta = dict(query("SELECT key, value FROM meta"))
        currency = self._pipeline.settings.prices.currency
        if meta.get("currency", currency) != currency:
            raise ValueError(f"its figures are in {meta['currency']}, not in {currency}")
        if "accounts" in meta:
            ledger.accounts = _unpack(meta["accounts"], Accounts)
        ledger.recorded = self._recorded = meta.get("recorded", 0)
        rows = query("SELECT data FROM entries ORDER BY number")
        ledger.entries.extend(_unpack(data, Entry) for (data,) in rows)
        self._numbers = count(query("SELECT coalesce(max(id), 0) + 1 FROM pieces").fetchone()[0])
        loaded: dict[int, Any] = {}
        for name, at, data in query("SELECT id, at, data FROM branches ORDER BY at").fetchall():
            try:
                branch = self._read_branch(name, at, data, loaded)
            except RecursionError:
                continue
            if at >= self._oldest(now):
                self._pipeline.store.restore(branch)
        self._unread = {number for (number,) in query("SELECT id FROM pieces")} - loaded.keys()
        ledger.forget_before(self._oldest(now))

    def _read_branch(self, name: str, at: float, data: bytes, loaded: dict[int, Any]) -> Branch:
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

        def prompt(row: _PromptRow) -> Prompt:
            tools = piece(row.tools, tuple[Tool, ...])
            return Prompt(row.model, tuple(map(piece, row.messages)), tools, row.options)

        row = _unpack(data, _BranchRow)
        slots = tuple(
            Slot(piece(s.said), tuple(map(piece, s.sent)), piece(s.wrote), *structs.astuple(s)[3:])
            for s in row.slots
        )
        fields = structs.asdict(row)
        fields.update(said=prompt(row.said), sent=prompt(row.sent), reply=piece(row.reply))
        fields["slots"] = slots
        return Branch(id=name, at=at, **fields)

    def save(self, now: float) -> None:
        """Bring the file up to date in one transaction. If that fails, the next call retries."""
        ledger = self._pipeline.ledger
        tidy = now - self._tidied >= _TIDY_SECONDS
        if ledger.recorded == self._recorded and not tidy:
            return
        with self._pipeline.lock:
            if tidy:
                ledger.forget_before(self._oldest(now))
            branches, recorded = list(self._pipeline.store), ledger.recorded
            new = list(islice(reversed(ledger.entries), recorded - self._recorded))
            accounts = msgspec.json.encode(ledger.accounts)
        before = dict(self._pieces), dict(self._branches), set(self._left_out)
        execute = self._database.execute
        try:
            execute("BEGIN")
            for number, entry in enumerate(reversed(new), start=recorded - len(new) + 1):
                execute("INSERT INTO entries VALUES (?, ?, ?)", (number, entry.at, _pack(entry)))
            self._database.executemany("DELETE FROM pieces WHERE id = ?", zip(self._unread))
            old = (recorded - MAX_ENTRIES, self._oldest(now))
            execute("DELETE FROM entries WHERE number <= ? OR at < ?", old)
            currency = self._pipeline.settings.prices.currency
            meta = {
                "accounts": _pack(msgspec.Raw(accounts)),
                "recorded": recorded,
                "currency": currency,
            }
            self._database.executemany("REPLACE INTO meta VALUES (?, ?)", meta.items())
            self._save_branches(
                [b for b in branches if b.at >= self._oldest(now) and not b.has_key]
            )
            execute("COMMIT")
        except BaseException:
            self._pieces, self._branches, self._left_out = before
            self._database.rollback()
            raise
        self._recorded, self._unread = recorded, set()
        self._tidied = now if tidy else self._tidied

    def _save_branches(self, branches: list[Branch]) -> None:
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

    def _write_branch(self, branch: Branch) -> None:
        used = self._branches[branch.id] = set()

        def number(piece: _Piece) -> int:
            if id(piece) not in self._pieces:
                packed = _pack(piece)
                new = self._pieces[id(piece)] = _Written(piece, next(self._numbers))
                self._database.execute("INSERT INTO pieces VALUES (?, ?)", (new.number, packed))
            used.add(id(piece))
            return self._pieces[id(piece)].number

        def maybe(message: Message | None) -> int | None:
            return number(message) if message else None

        def prompt(of: Prompt) -> _PromptRow:
            return _PromptRow(
                of.model, list(map(number, of.messages)), number(of.tools), of.options
            )

        fields = {name: getattr(branch, name) for name in _BranchRow.__struct_fields__}
        fields.update(said=prompt(branch.said), sent=prompt(branch.sent), reply=maybe(branch.reply))
        fields["slots"] = [
            _SlotRow(
                maybe(s.said), list(map(number, s.sent)), maybe(s.wrote), *structs.astuple(s)[3:]
            )
            for s in branch.slots
        ]
        data = _pack(_BranchRow(**fields))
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
