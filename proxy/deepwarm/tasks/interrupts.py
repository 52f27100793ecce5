"""Ctrl-C, `kill` and a closed terminal all cancel a run in the same orderly way."""

from contextlib import AbstractContextManager
from typing import NoReturn

from deepwarm.terminal import handling

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


def cancellable() -> AbstractContextManager[None]:
    """In this block, each of those signals raises KeyboardInterrupt."""
    return handling(_ENDING, _cancel)


def uninterrupted() -> AbstractContextManager[None]:
    """In this block they are ignored. It is for the last, short steps of a run."""
    return handling(_ENDING, lambda _: None)


def _cancel(_: int) -> NoReturn:
    raise KeyboardInterrupt
