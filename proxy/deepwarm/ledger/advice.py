"""What would have avoided a break. The sentences are in `advice.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

HeldBy = Literal["default", "eager"]  # Holds at this setting would have prevented a break.
_HELD_BY = {
    "default": "deepwarm's default rewrites prevent this.",
    "eager": "--eager would have held this.",
}


def advice(cause: str, agent: str = "", held_by: HeldBy | None = None) -> str:
    agents = _table()["agents"].items()
    settings = (known.get(cause) for name, known in agents if agent.lower().startswith(name))
    sentences = (_table()["causes"].get(cause), *settings, held_by and _HELD_BY[held_by])
    return " ".join(filter(None, sentences))


def headings() -> dict[str, str]:
    """Each cause in a few plain words."""
    return dict(_table()["headings"])


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("advice.toml").read_text("utf-8"))
