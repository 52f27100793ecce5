"""Changes that would have prevented breaks."""

import json
from collections.abc import Iterator

from deepwarm.ledger.breaks import Break, advice, advice_table
from deepwarm.ledger.parts import MARK, named
from deepwarm.ledger.reports.schema import Lever
from deepwarm.ledger.totals import Accounts
from deepwarm.text.display import printable

# Doing without one of these changes leaves the prompt just as long, so it saves the whole break.
_HABITS = ("effort-changed", "setting-changed")


def levers(accounts: Accounts, noted: dict[str, float]) -> Iterator[Lever]:
    for cause in filter(accounts.causes.__contains__, _HABITS):
        saves = accounts.causes[cause].cost + noted.get(cause, 0)
        yield Lever(cause, saves, f"{advice_table()['headings'][cause]}, which broke the cache")
    if held := accounts.preventable.get("default"):
        breaks = f"{held.count:,} break{'s' * (held.count != 1)}"
        title = f"deepwarm's default rewrites would have held {breaks}"
        yield Lever("rewrites", held.cost + noted.get("rewrites", 0), title)
    yield Lever("eager", noted.get("eager", 0), "Holding what the agent withdrew or changed")
    for mark, share in list(named(MARK, accounts.names).items())[:1]:
        told = f"Under [rewrites], set volatile = [{toml_string(mark)}]. {advice('mark')}"
        yield Lever("mark", share.cost, "A mark on text that keeps changing", told)


def not_saved(broke: Break | None) -> dict[str, float]:
    """Some levers claim the cost of all breaks of a kind. Deduct one that they can't prevent."""
    if not (broke and broke.cost):
        return {}
    # A system message that Pro moves to the top counts as re-billed, though it is new.
    if broke.held_by == "default" and broke.cause == "system-message-added":
        return {"rewrites": -broke.cost}
    has_other_causes = broke.cause in _HABITS and broke.also and not broke.expected
    return {str(broke.cause): -broke.cost} if has_other_causes else {}


def toml_string(pattern: str) -> str:
    """A JSON string is valid TOML too, but in single quotes a pattern needs no more backslashes."""
    is_plain = pattern.isprintable() and "'" not in pattern
    return f"'{pattern}'" if is_plain else printable(json.dumps(pattern, ensure_ascii=False))
