"""Lift calls out of the end of a reply's text. In a stream, only text that may be a call waits.

    from upstream                  to the client
    text "Reading it."             text "Reading it."
    text "<"                       nothing yet
    text "｜DSML｜ calls>…"         nothing yet
    the reply ends                 a call, and then an end that says "tool calls"

If the text proves to be no call, the events that have waited go on byte for byte.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from secrets import token_hex
from typing import Any, NamedTuple, Protocol

import msgspec

from deepwarm.dialects import Dialect
from deepwarm.dialects.editing import ReplyEdit, Wait
from deepwarm.dialects.wire import Json
from deepwarm.prompt import Call


class Written(NamedTuple):
    markup: str  # The reply's text ends in this, but for white space.
    calls: Sequence[Call]


class Finder(Protocol):
    sign: bytes  # All markup has this in it, and begins with "<".

    def waits(self, text: str) -> bool:
        """Take the next piece of text, and tell whether the reply may now be ending in a call."""

    def written(self) -> Written | None:
        """Once the reply has ended, give the calls that are to be lifted."""


class Lift(ReplyEdit, ABC):
    def __init__(self, finder: Finder) -> None:
        self.lifted: Written | None = None  # This is set once the client is sure to get the calls.
        self._finder, self._held = finder, list[Json]()

    def ignores(self, raw: bytes) -> bool:
        return not (self._held or self.lifted or b"<" in raw or rb"\u003" in raw)

    def ignores_body(self, body: bytes) -> bool:
        return self._finder.sign not in body

    def in_reply(self, reply: Json) -> bool:
        if written := self._finder.written():
            self.lifted = written if self._lift_from(reply, written) else None
        return bool(self.lifted)

    def in_event(self, event: Json) -> list[Json] | Wait | None:
        if self.lifted:
            return self._afterwards(event)
        text = self._text_in(event)
        waits = self._finder.waits(text) if text else bool(self._held)
        if waits and not self._is_the_end(event):
            self._held.append(event)
            return Wait()
        held, self._held = [*self._held, event], []
        written = self._finder.written() if waits else None
        kept = written and _before(written.markup, "".join(map(self._text_in, held)))
        if written is None or kept is None:
            return None
        events, self.lifted = self._events(held, kept, written), written
        return events

    def _afterwards(self, event: Json) -> list[Json] | None:
        return None

    @abstractmethod
    def _text_in(self, event: Json) -> str: ...

    @abstractmethod
    def _is_the_end(self, event: Json) -> bool: ...

    @abstractmethod
    def _lift_from(self, reply: Json, written: Written) -> bool: ...

    @abstractmethod
    def _events(self, held: list[Json], kept: str, written: Written) -> list[Json]:
        """The events in place of the held ones, of whose text only `kept` stays."""


def _before(markup: str, text: str) -> str | None:
    """The text before the markup, or None if the text doesn't end with the whole markup."""
    before, found, after = text.rpartition(markup)
    return before.rstrip() if found and not after.strip() else None


def _cut(markup: str, holder: Json, key: str = "text") -> bool:
    kept = _before(markup, holder.get(key) or "")
    holder.update({} if kept is None else {key: kept})
    return kept is not None


class _Chat(Lift):
    def _text_in(self, event: Json) -> str:
        return "".join((c.get("delta") or {}).get("content") or "" for c in event["choices"])

    def _is_the_end(self, event: Json) -> bool:
        return any(choice.get("finish_reason") for choice in event["choices"])

    def _afterwards(self, event: Json) -> list[Json] | None:
        """Some hosts say once more, beside the usage, why the model stopped."""
        if [choice.get("finish_reason") for choice in event["choices"]] != ["stop"]:
            return None
        return [event | {"choices": [event["choices"][0] | {"finish_reason": "tool_calls"}]}]

    def _lift_from(self, reply: Json, written: Written) -> bool:
        (choice,) = reply["choices"]
        choice["finish_reason"] = "tool_calls"
        choice["message"]["tool_calls"] = list(map(self._call, written.calls))
        return _cut(written.markup, choice["message"], "content")

    def _events(self, held: list[Json], kept: str, written: Written) -> list[Json]:
        def like(event: Json, delta: Json, reason: str | None = None) -> Json:
            choice = event["choices"][0] | {"delta": delta, "finish_reason": reason}
            return event | {"choices": [choice]} | ({} if reason else {"usage": None})

        first, last = held[0], held[-1]
        calls = [{"index": at, **self._call(call)} for at, call in enumerate(written.calls)]
        return [
            like(first, first["choices"][0]["delta"] | {"content": kept}),
            *(event for event in held[1:-1] if not self._text_in(event)),
            like(first, {"tool_calls": calls}),
            like(last, {}, "tool_calls"),
        ]

    def _call(self, call: Call) -> Json:
        function = {"name": call.name, "arguments": call.arguments}
        return {"id": call.id, "type": "function", "function": function}


class _Messages(Lift):
    def _text_in(self, event: Json) -> str:
        return event["delta"].get("text", "") if event["type"] == "content_block_delta" else ""

    def _is_the_end(self, event: Json) -> bool:
        return bool(event["type"] == "message_delta")

    def _lift_from(self, reply: Json, written: Written) -> bool:
        *blocks, last = reply["content"]
        is_cut = _cut(written.markup, last)
        blocks += [last] if last.get("text") else []
        blocks += (self._block(call, msgspec.json.decode(call.arguments)) for call in written.calls)
        reply.update(content=blocks, stop_reason="tool_use")
        return is_cut

    def _events(self, held: list[Json], kept: str, written: Written) -> list[Json]:
        first, last = held[0], held[-1]
        events = [first | {"delta": first["delta"] | {"text": kept}}] if kept else []
        events += (event for event in held[:-1] if not self._text_in(event))
        after = 1 + max(event.get("index", 0) for event in held)
        for index, call in enumerate(written.calls, after):
            block = self._block(call, {})
            delta = {"type": "input_json_delta", "partial_json": call.arguments}
            events += [
                {"type": "content_block_start", "index": index, "content_block": block},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        return [*events, last | {"delta": last["delta"] | {"stop_reason": "tool_use"}}]

    def _block(self, call: Call, arguments: Any) -> Json:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


class _Responses(Lift):
    """Each `done` event repeats the text, so the markup is cut from all of them."""

    def _text_in(self, event: Json) -> str:
        return event["delta"] if event["type"] == "response.output_text.delta" else ""

    def _is_the_end(self, event: Json) -> bool:
        return bool(event["type"] == "response.completed")

    def _lift_from(self, reply: Json, written: Written) -> bool:
        cuts = [_cut(written.markup, part) for part in _parts(reply.get("output") or ())]
        _cut(written.markup, reply, "output_text")
        reply["output"] = [*(reply.get("output") or ()), *map(self._item, written.calls)]
        return any(cuts)

    def _events(self, held: list[Json], kept: str, written: Written) -> list[Json]:
        first, last = held[0], held[-1]
        events = [first | {"delta": kept}] if kept else []
        for event in (event for event in held[:-1] if not self._text_in(event)):
            for holder in (event, event.get("part") or {}, *_parts([event.get("item") or {}])):
                _cut(written.markup, holder)
            events.append(event)
        self._lift_from(last["response"], written)
        after = 1 + max(event.get("output_index", 0) for event in held)
        for index, item in enumerate(last["response"]["output"][-len(written.calls) :], after):
            at, text = {"output_index": index}, item["arguments"]
            opened, of = item | {"status": "in_progress", "arguments": ""}, {"item_id": item["id"]}
            events += [
                {"type": "response.output_item.added", **at, "item": opened},
                {"type": "response.function_call_arguments.delta", **at, **of, "delta": text},
                {"type": "response.function_call_arguments.done", **at, **of, "arguments": text},
                {"type": "response.output_item.done", **at, "item": item},
            ]
        numbered = enumerate([*events, last], first.get("sequence_number") or 0)
        return [event | {"sequence_number": number} for number, event in numbered]

    def _item(self, call: Call) -> Json:
        item = {"type": "function_call", "id": f"fc_{token_hex(12)}", "status": "completed"}
        item |= {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        return item | ({"namespace": call.namespace} if call.namespace else {})


def _parts(items: Sequence[Json]) -> Iterator[Json]:
    messages = (item for item in items if item.get("type") == "message")
    return (part for message in messages for part in message["content"])


_LIFTS: dict[str, Callable[[Finder], Lift]] = {
    "chat": _Chat,
    "messages": _Messages,
    "responses": _Responses,
}


def lifting(dialect: Dialect, finder: Finder) -> Lift:
    return _LIFTS[dialect.NAME](finder)
