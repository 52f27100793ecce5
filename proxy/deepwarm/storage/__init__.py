"""Keeps conversations and the ledger in a SQLite file, so that a restart costs nothing.

A thread copies what is new in memory to the file several times a second. No request waits for it,
and none fails because of it.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from deepwarm.core import Core
from deepwarm.settings import SetupError, State, expanded
from deepwarm.storage.file import open_state
from deepwarm.storage.mirror import Mirror

_INTERVAL_SECONDS = 0.3
_RETRY_SECONDS = 5


@contextmanager
def keeping(core: Core, settings: State, warn: Callable[[str], None]) -> Iterator[None]:
    """Load the file into a new core, then keep it up to date until the block ends."""
    assert settings.file
    path = expanded(settings.file)
    with closing(open_state(path)) as database:
        mirror = Mirror(database, core, settings)
        try:
            mirror.load(time.time())
        except (sqlite3.Error, ValueError, LookupError) as error:
            raise SetupError(f"{path} is left as it is, and can't be used: {error}") from None
        stop = threading.Event()

        def keep() -> None:
            failing = last = told = False
            while not last:
                last = stop.wait(_RETRY_SECONDS if failing else _INTERVAL_SECONDS)
                try:
                    mirror.save(time.time())
                except Exception as error:
                    if not failing or last:
                        warn(f"can't write {path}: {error}. What is new is kept in memory only.")
                    failing = True
                else:
                    if failing:
                        warn(f"{path} is up to date again.")
                    failing = False
                    if mirror.crowded and not told:
                        warn(f"{path} has reached state.max_mb, so the oldest in it is dropped.")
                        told = True

        writer = threading.Thread(target=keep, daemon=True)
        writer.start()
        try:
            yield
        finally:
            stop.set()
            writer.join()
