"""Read and write Codex's TOML files, and look after the temporary profiles among them."""

import json
import re
import secrets
import sqlite3
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from deepwarm.settings import SetupError, as_setup_error

Values = dict[tuple[str, ...], Any]  # Each key is the path of a setting.

_PROFILE = ".config.toml"


@contextmanager
def profile(values: Values, saved_file: Path, warnings: list[str]) -> Iterator[str]:
    """Yield the name of a new profile. What Codex adds to it goes into `saved_file` afterwards."""
    name = f"deepwarm-{secrets.token_hex(4)}"
    file = saved_file.with_name(name + _PROFILE)
    with ExitStack() as stack:
        # Where files can't be locked, Codex still runs, but a killed run's profile stays.
        with suppress(OSError, sqlite3.Error):
            file.parent.mkdir(parents=True, exist_ok=True)
            _lock_of(file).touch(mode=0o600)
            stack.callback(_drop_lock, file)
            lock = stack.enter_context(_locked(file))
            lock.execute("CREATE TABLE run AS SELECT ?, ?", (saved_file.name, dotted(values)))
            lock.commit()
        write(file, values)
        try:
            yield name
        finally:
            _retire(file, values, saved_file, warnings)


def recover_profiles(folder: Path, warnings: list[str]) -> None:
    """Keep what Codex saved in the profiles of killed runs, and remove them."""
    for file in folder.glob(f"deepwarm-*{_PROFILE}"):
        with suppress(sqlite3.Error):  # The profile's run is still live, or the user made it.
            with _locked(file) as lock:
                saved_name, text = lock.execute("SELECT * FROM run").fetchone()
                _retire(file, dict(_flat(tomllib.loads(text), ())), folder / saved_name, warnings)
            _drop_lock(file)


def _lock_of(file: Path) -> Path:
    return file.with_name(file.name.removesuffix(_PROFILE) + ".lock")


@contextmanager
def _locked(file: Path) -> Iterator[sqlite3.Connection]:
    """Lock the SQLite file with a profile's first values. The lock ends with the process."""
    address = f"{_lock_of(file).absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(address, timeout=0, uri=True)) as lock:
        lock.execute("PRAGMA locking_mode = EXCLUSIVE")
        lock.execute("PRAGMA journal_mode = MEMORY")
        lock.execute("BEGIN EXCLUSIVE")
        yield lock


def _drop_lock(file: Path) -> None:
    with suppress(OSError):
        if not file.exists():  # While the profile is left, a later run needs this to recover it.
            _lock_of(file).unlink()


def _retire(file: Path, at_first: Values, saved_file: Path, warnings: list[str]) -> None:
    # Codex saves to the active profile, for example that the user trusts a folder.
    try:
        if new := {path: v for path, v in read(file).items() if at_first.get(path) != v}:
            write(saved_file, read(saved_file) | new)
        file.unlink(missing_ok=True)
    except (SetupError, OSError) as error:
        warnings.append(f"what Codex saved is left in {file}: {error}")


def dotted(values: Values) -> str:
    """Write TOML that has a dotted key on each line, and no tables."""
    return "\n".join(f"{'.'.join(map(_key, path))} = {_toml(v)}" for path, v in values.items())


def read(file: Path, must_exist: bool = False) -> Values:
    with as_setup_error(f"can't read {file}"):
        text = file.read_text(encoding="utf-8-sig") if must_exist or file.exists() else ""
    try:
        return dict(_flat(tomllib.loads(text), ()))
    except ValueError as error:
        raise SetupError(f"{file} is not valid TOML: {error}") from None


def write(file: Path, values: Values) -> None:
    with as_setup_error(f"can't write {file}"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)  # The user's profile may hold a token.
        file.write_text(dotted(values) + "\n", encoding="utf-8")


def _flat(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, (*path, key))
        else:
            yield (*path, key), value


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)} = {_toml(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return str(value)
