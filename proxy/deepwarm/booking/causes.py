"""Find all that the client changed in a request that broke the cache.

The two upstream prompts show which parts have changed: the model, a setting, the system prompt,
the tools or the history. They don't show why. A break releases the holds behind it, so the first
changed line may be a harmless date, or one of deepwarm's notes. So a cause is read off the client's
own prompts, and off the differences that nothing held.
"""

from collections.abc import Mapping, Sequence

from msgspec import structs

from deepwarm.context.changes import quotes
from deepwarm.history.difference import Difference
from deepwarm.history.layout import Overlap, place_of, rendered_calls
from deepwarm.ledger.breaks import Cause, Class
from deepwarm.prompt import INSTRUCTING, Message, Prompt, Tool
from deepwarm.text.display import first_few
from deepwarm.tools.toolsets import same_tools

Parted = Mapping[Class, Sequence[Cause] | Difference]
_MAX_NAMED = 12


def parted(compared: Overlap, old_model: str, new_model: str) -> Parted:
    """Where two prompts part in each class, in the order of rendering. Appending is no change."""
    old, new, was, now, *_ = compared
    found: dict[Class, Sequence[Cause] | Difference] = {}
    if old_model != new_model:
        found["model"] = [Cause("model", "model-switch", "model", old_model, new_model)]
    found["settings"] = _of_settings(old, new)
    if not compared.same_system:
        found["system-prompt"] = first = _messages_at(was.system, now.system, compared.system)
        if compared.system >= max(len(was.system), new.lead):  # The model moved it to the top.
            cause = cause_of("system-prompt", first)
            found["system-prompt"] = [structs.replace(cause, cause="system-message-added")]
    found["tool-schema"] = _of_tools(was.tools, now.tools)
    if compared.history < len(was.history):
        found["conversation-history"] = _messages_at(was.history, now.history, compared.history)
    return {kind: how for kind, how in found.items() if how}


def clients_causes(upstream: Parted, client: Parted, unheld: Sequence[Difference]) -> list[Cause]:
    """It is empty if the upstream prompts part only where deepwarm has changed or released text."""
    first: dict[Class, Difference] = {}
    for one in unheld:
        if message := one.old or one.new:
            is_a_prompt = message.role in INSTRUCTING and not (one.drift and one.drift.moved)
            first.setdefault("system-prompt" if is_a_prompt else "conversation-history", one)
    # Editing a message drops the notes after it. A change of the system prompt that such a note had
    # told then looks new, but is not the cause.
    is_old_news = "system-prompt" not in client and "conversation-history" in first
    if is_old_news and (opening := first.get("system-prompt")) and opening.slot == 0:
        del first["system-prompt"]
    found: list[Cause] = []
    for kind in ("model", "settings", "system-prompt", "tool-schema", "conversation-history"):
        # A line that a note had added breaks at that note, which is in the history.
        has_parted = kind in upstream or (kind == "system-prompt" and kind in first)
        if kind in first and has_parted:
            found.append(cause_of(kind, first[kind]))
        elif has_parted and not isinstance(how := client.get(kind, ()), Difference):
            found += how
    return found


def first_cause(found: Parted) -> Cause:
    kind, how = next(iter(found.items()))
    return cause_of(kind, how) if isinstance(how, Difference) else how[0]


def cause_of(kind: Class, how: Difference) -> Cause:
    """A difference as a break shows it: with its place, and a quote of each side."""
    old, new, change = how.old, how.new, how.change
    either = new or old
    assert either
    place = place_of(either)
    if how.kind in ("window", "cleared"):
        return Cause(kind, how.cause, place, *quotes(change.old, change.new))
    if not (old and new):
        quoted = quotes(change.old, change.new)
        return Cause(kind, how.cause, f"{place}, {'added' if new else 'removed'}", *quoted)
    if change.old != change.new:
        _, line, before, after = change.excerpt
        return Cause(kind, how.cause, f"{place}, line {line}", before, after)
    parts = {
        "role": (old.role, new.role),
        "tool calls": (" ".join(rendered_calls(old)), " ".join(rendered_calls(new))),
        "reasoning": (old.reasoning or "", new.reasoning or ""),
    }
    part = next((name for name, (one, other) in parts.items() if one != other), "attachment")
    return Cause(kind, how.cause, f"{place}, {part}", *quotes(*parts.get(part, ("", ""))))


def _messages_at(old: Sequence[Message], new: Sequence[Message], index: int) -> Difference:
    was, now = (side[index] if index < len(side) else None for side in (old, new))
    return Difference("history", old=was, new=now)


def _of_settings(old: Prompt, new: Prompt) -> list[Cause]:
    was, now = structs.asdict(old.options), structs.asdict(new.options)

    def cause(name: str) -> Cause:
        if name == "effort":
            return Cause("settings", "effort-changed", name, old.effort_as_sent, new.effort_as_sent)
        if name == "user_id":  # It isn't quoted, since it may say who someone is.
            return Cause("settings", "user-id-changed", name)
        return Cause("settings", "setting-changed", name, *quotes(was[name], now[name]))

    return [cause(name) for name in was if was[name] != now[name]]


def _of_tools(old: Sequence[Tool], new: Sequence[Tool]) -> list[Cause]:
    """One cause each for the tools that were added, removed and changed. It quotes the first."""
    if [tool.definition for tool in old] == [tool.definition for tool in new]:
        return []
    was, now = ({tool.name: tool for tool in tools} for tools in (old, new))
    differing: dict[str, list[str]] = {}
    for name in now | was:
        one, other = ([side[name]] if name in side else [] for side in (was, now))
        if not same_tools(one, other):
            how = "added" if not one else "removed" if not other else "changed"
            differing.setdefault(how, []).append(name)
    found = []
    for how, names in differing.items():
        listed = first_few([name[:128] for name in names], _MAX_NAMED)
        sides = (side[names[0]].definition if names[0] in side else "" for side in (was, now))
        place = f"tool{'s' * (len(names) > 1)} {listed} ({how})"
        found.append(Cause("tool-schema", f"tool-{how}", place, *quotes(*sides)))
    orders = [", ".join(side) for side in (was, now)]
    if orders[0] == orders[1]:
        orders = ["".join(tool.definition for tool in side) for side in (old, new)]
    return found or [Cause("tool-schema", "tools-reordered", "tool order", *quotes(*orders))]
