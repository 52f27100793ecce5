"""Find all that the client changed in a request that broke the cache.

The two upstream prompts show which parts have changed: the model, a setting, the system prompt,
the tools or the history. They don't show why. A break releases the holds behind it, so the first
changed line may be a harmless date, or one of deepwarm's notes. So a cause is read off the client's
own prompts, and off the differences that nothing held.
"""

from collections.abc import Sequence

from msgspec import structs

from deepwarm.context.changes import quotes
from deepwarm.history.difference import Difference
from deepwarm.history.layout import Overlap, place_of, rendered_calls
from deepwarm.ledger.breaks import Cause, Class
from deepwarm.prompt import INSTRUCTING, Prompt, Tool
from deepwarm.text.display import first_few
from deepwarm.tools.toolsets import same_tools

_MAX_NAMED = 12


def parted(compared: Overlap) -> list[Class]:
    """The classes in which two prompts part, in the order of rendering. Appending is no change."""
    was, now = ([tool.definition for tool in side.tools] for side in (compared.was, compared.now))
    differs: dict[Class, bool] = {
        "model": len(set(compared.models)) > 1,
        "settings": compared.old.options != compared.new.options,
        "system-prompt": not compared.same_system,
        "tool-schema": was != now,
        "conversation-history": compared.history < len(compared.was.history),
    }
    return [kind for kind in differs if differs[kind]]


def clients_causes(
    upstream: Sequence[Class], client: Overlap, unheld: Sequence[Difference]
) -> list[Cause]:
    """It is empty if the upstream prompts part only where deepwarm has changed or released text."""
    first: dict[Class, Difference] = {}
    for one in unheld:
        if message := one.old or one.new:
            is_a_prompt = message.role in INSTRUCTING and not (one.drift and one.drift.moved)
            first.setdefault("system-prompt" if is_a_prompt else "conversation-history", one)
    # Editing a message drops the notes after it. A change of the system prompt that such a note had
    # told then looks new, but is not the cause.
    is_old_news = client.same_system and "conversation-history" in first
    if is_old_news and (opening := first.get("system-prompt")) and opening.slot == 0:
        del first["system-prompt"]
    found: list[Cause] = []
    in_both = set(upstream).intersection(parted(client))
    for kind in ("model", "settings", "system-prompt", "tool-schema", "conversation-history"):
        # A line that a note had added breaks at that note, which is in the history.
        if kind in first and (kind in upstream or kind == "system-prompt"):
            found.append(cause_of(kind, first[kind]))
        elif kind in in_both:
            found += _of_the_setup(kind, client)
    return found


def first_cause(kind: Class, openings: Overlap) -> Cause:
    """Why two conversations don't share an opening. Neither continues the other."""
    return next(iter(_of_the_setup(kind, openings)), None) or _of_the_system_prompt(openings)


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


def _of_the_setup(kind: Class, compared: Overlap) -> list[Cause]:
    """The causes that lie in how a whole prompt is rendered, and not in one message's text."""
    if kind == "model":
        return [Cause(kind, "model-switch", "model", *compared.models)]
    if kind == "settings":
        return _of_settings(compared.old, compared.new)
    if kind == "tool-schema":
        return _of_tools(compared.was.tools, compared.now.tools)
    is_hoisted = compared.system >= max(len(compared.was.system), compared.new.lead)
    if kind == "system-prompt" and is_hoisted:
        return [structs.replace(_of_the_system_prompt(compared), cause="system-message-added")]
    return []


def _of_the_system_prompt(compared: Overlap) -> Cause:
    sides, at = (compared.was.system, compared.now.system), compared.system
    was, now = (side[at] if at < len(side) else None for side in sides)
    return cause_of("system-prompt", Difference("history", old=was, new=now))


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
