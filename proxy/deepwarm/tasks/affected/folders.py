"""Folders as plain strings, which are much faster than `Path`. The top folder is ""."""

from functools import lru_cache


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def inside(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


@lru_cache(maxsize=1024)
def upwards(folder: str) -> tuple[str, ...]:
    """Return a folder and all those above it, the nearest first."""
    return (folder, *upwards(parent(folder))) if folder else ("",)
