"""State file format 2. Once it is released, nothing here may change its meaning.

It has room to grow without a migration. Readers ignore keys that they don't know, a new key has a
default, and sums and feature memory are open maps. The table `learned` has the hashes that
features and the ledger carry from one conversation to the next, and the rows of `part_names.py`.
"""

import json
import sqlite3
from collections.abc import Mapping
from hashlib import blake2b
from importlib.resources import files
from typing import Any, Literal, TypeVar

import msgspec
import zstandard
from msgspec import Struct

PERIOD_SECONDS = 900  # Every time zone's days begin on a quarter of an hour.
UNKNOWN_PERIOD = 0  # This period has the sums of format 1's oldest requests, whose times are lost.
# These tables quote prompts.
PROMPT_TABLES = ("histories", "steps", "texts", "anchors")
EXCERPT_TABLES = ("excerpts", "titles", "learned")
FIGURE_TABLES = ("requests", "periods", "models", "conversations")
SCHEMA = files(__package__).joinpath("format2.sql").read_text("utf-8")
# What reading a damaged row can raise.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, zstandard.ZstdError)

_ROW_BYTES = 150  # This is about what a row's keys take, in its table and its indexes.
_T = TypeVar("_T")
Plain = dict[str, Any]
Sums = dict[str, float]  # A name is that of a total, or a path such as "faults/timeout".
Reference = tuple[str, int]  # A message's digest, and its position in the request that it came in.


class Piece(Struct, omit_defaults=True):
    """A message or a tool. With a dialect, it is only its wire JSON, which is parsed again."""

    wire: Any = None
    dialect: str = ""
    intact: bool = False
    fields: Plain = {}  # The parsed fields, if parsing the wire JSON wouldn't give them.


class Slot(Struct, array_like=True, omit_defaults=True):
    client: Reference | None
    upstream: list[Reference]
    model: Reference | None = None
    told: dict[int, tuple[str, ...]] | None = None
    memory: Plain = {}
    needs: int = 0


class State(Struct, omit_defaults=True):
    offers: dict[str, tuple[str, bool, bool]] = {}  # Each is a system prompt and two flags.
    summary: tuple[str, int, tuple[int, ...], int, int] | None = None
    memory: Plain = {}
    refused: list[str] = []
    held_tools: tuple[str, ...] | None = None


class Step(Struct, omit_defaults=True):
    """Its slots are the first `kept` of its parent's, and then its tail."""

    scope: str
    model: str
    requested_model: str
    options: tuple[Any, str, str, str]  # The effort, response format, tool choice and user id.
    kept: int
    tail: list[Slot]
    length: int  # The client sent this many messages.
    messages: dict[int, Reference]  # Only those that differ from the parent's, by index.
    client_tools: str  # This and the next two are digests.
    upstream_tools: str
    state: str
    reply: Reference | None = None
    usage: tuple[int, int, int] | None = None
    fault: str | None = None
    extends: bool = False
    # The step has the first `kept_ancestors` of its parent's ancestors, and then `ancestors`.
    # Each of those is an id, a number of slots, a number of tokens and the digest of a state.
    kept_ancestors: int = 0
    ancestors: list[tuple[str, int, int, str]] = []
    effort_name: str = ""
    # These are the session, its agent, and the time and length of a side request.
    booking: tuple[str, str, float | None, int] | None = None


class More(Struct, omit_defaults=True):
    """The part of a request's row that needs no column."""

    continues: bool = False
    explanation: str = ""
    rewrites: tuple[str, ...] = ()
    skipped_because: str = ""
    failed: bool = False
    warned_by: str | None = None
    stopped_by: str | None = None
    asked_by: str | None = None
    dropped: bool = False
    churn: tuple[str, ...] = ()
    prefix_changed: bool = False
    place: str = ""
    advice: str = ""
    idle_seconds: float = 0
    events: dict[str, tuple[str, ...]] = {}  # This and the next two are by feature.
    amounts: dict[str, dict[str, float]] = {}
    details: Plain = {}
    joined_as: str = ""
    cause: str | None = None
    held_by: Literal["default", "eager"] | None = None
    unshared: tuple[int | None, float | None] = None, None  # These are tokens and their cost.
    mark_saves: float | None = None
    stopped_until: float | None = None
    proxy_tokens: int | None = None
    provider: str = "deepseek"
    uncounted_tokens: int = 0
    reported_cost: float | None = None
    estimated: bool = False
    step: str = ""
    parent: str = ""
    spent_limit: str = ""


class Excerpts(Struct, omit_defaults=True):
    note: str = ""
    before: str = ""
    after: str = ""
    changes: list[tuple[str, str, str]] = []  # Each is a feature's name, a place and a text.
    holds: list[tuple[str, str, str]] = []
    mark: str | None = None
    also: list[tuple[Any, str, str, str, str]] = []  # A class, cause, place and two quotes each.


def encode(value: object) -> bytes:
    """A feature's memory is safe to lose, so whatever JSON can't hold becomes null."""
    return msgspec.json.encode(value, enc_hook=lambda _: None)


def pack(text: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(text)


def unpack(data: bytes, kind: type[_T]) -> _T:
    return msgspec.json.decode(zstandard.decompress(data), type=kind)


def anchor_key(scope: str, anchor: object) -> int:
    text = json.dumps([scope, anchor]).encode()
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)


def insert(database: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    """Write a row, in place of any with the same key, and give its number."""
    statement = f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return database.execute(statement, tuple(row.values())).lastrowid or 0


def add_sums(database: sqlite3.Connection, table: str, key: Plain, more: Sums) -> Sums:
    """Add to the sums of a row, which is made if need be. Return the new sums."""
    where = " AND ".join(f"{column} = ?" for column in key)
    found = database.execute(f"SELECT sums FROM {table} WHERE {where}", (*key.values(),)).fetchone()
    sums = read_sums(found[0]) if found else {}
    add(sums, more)
    if found and not any(abs(amount) > 1e-12 for amount in sums.values()) and table == "periods":
        database.execute(f"DELETE FROM {table} WHERE {where}", (*key.values(),))
    elif found:
        database.execute(f"UPDATE {table} SET sums = ? WHERE {where}", (text(sums), *key.values()))
    else:
        insert(database, table, key | {"sums": text(sums)})
    return sums


def add(sums: Sums, more: Sums) -> None:
    for name, amount in more.items():
        sums[name] = sums.get(name, 0) + amount


def text(value: object) -> str:
    return encode(value).decode()


_decode_sums = msgspec.json.Decoder(dict[str, int | float]).decode


def read_sums(stored: str) -> Sums:
    try:
        return _decode_sums(stored)
    except DAMAGE:
        return {"usage_missing": 1}  # The figures then say that something is left out.


class TreeWriter:
    """Writes the rows of one tree's steps."""

    def __init__(self, database: sqlite3.Connection, tree: str) -> None:
        self._database, self._tree, self._bytes = database, tree, 0

    def piece(self, value: object) -> str:
        """Store a value unless it is there already, and give its digest."""
        key = self._tree, blake2b(plain := encode(value), digest_size=12).hexdigest()
        query = "SELECT 1 FROM texts WHERE conversation = ? AND digest = ?"
        if not self._database.execute(query, key).fetchone():
            self._database.execute(
                "INSERT INTO texts VALUES (?, ?, ?)", (*key, data := pack(plain))
            )
            self._bytes += len(data) + _ROW_BYTES
        return key[1]

    def step(self, id: str, parent: str | None, at: float, row: Step, anchors: list[Any]) -> None:
        execute, name, data = self._database.execute, self._tree, pack(encode(row))
        execute("REPLACE INTO steps VALUES (?, ?, ?, ?, ?)", (id, name, parent, at, data))
        keys = [(anchor_key(row.scope, anchor), at, id, name) for anchor in anchors]
        self._database.executemany("REPLACE INTO anchors VALUES (?, ?, ?, ?)", keys)
        execute(
            "INSERT INTO histories VALUES (?, ?, ?) ON CONFLICT (conversation) DO UPDATE "
            "SET at = max(at, excluded.at), bytes = bytes + excluded.bytes",
            (name, at, self._bytes + len(data) + _ROW_BYTES * (2 + len(keys))),
        )
        self._bytes = 0
