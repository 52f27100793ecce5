"""Read a history as batches, and tell when two of them are the same."""

import re
from dataclasses import dataclass
from functools import cached_property

from deepwarm.prompt import Call, Message, Prompt
from deepwarm.reading.calls import pair_calls, parse_arguments
from deepwarm.reading.failures import command_of, failed
from deepwarm.reading.wrappers import split
from deepwarm.settings import Guard

STOP_OPENING = "[loop guard] deepwarm stopped"

# Agents send these reminders as user messages, outside any wrapper.
_REMINDER = re.compile(
    r"\s*(?:tool call error|\[(?:system|loop guard)\]|repeated tool calls? detected"
    r"|you are repeating the (?:exact )?same tool call|(?:potential )?loop detected"
    r"|current runtime context\.|(?:\[error\] )?you did not use a tool"
    r"|your (?:last|previous) response did not)",
    re.I,
)
_WAIT_TOOL = re.compile(
    r"(?:^|[_.-])(?i:a?wait|sleep|poll)(?![a-z])|(?<=[a-z])(?:Wait|Sleep|Poll)(?![a-z])"
    r"|^(?i:write_stdin|(?:bash|task|job|shell)_?output|schedule_?wakeup)$"
)
_WAIT_COMMAND = re.compile(r"(?:^|[;&|(\n]|\bdo )[ \t]*+(?:sleep|wait|start-sleep)\b", re.I)
# Tools such as `gh pr checks` report work in progress with an exit code.
_UNFINISHED = re.compile(r"(?<!\d )\b(?:pending|in[ _]progress|queued|still running)\b", re.I)
_EDIT_COMMAND = re.compile(r"\b(?:sed -i|perl -\w*i|cat ?>|tee |git apply|patch )")
# Agents add these details to a result, and they differ from call to call.
_ENVELOPE = re.compile(
    r"^(?:chunk id|wall time|process group pgid|original token count):.*$"
    r"|\"duration_(?:seconds|ms)\": ?[\d.]+|(?<=\w) in \d+\.\d+s\b",
    re.I | re.M,
)
# Ids, times and line numbers differ between two reports of the same error.
_VARYING = re.compile(
    r"\b(?=[a-z-]{0,32}\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,12})*\b|\b0x[0-9a-f]+"
    r"|(?:(?<![a-z])(?:p?id|attempt)|(?-i:I[dD]))\b[\"':=# ]{1,4}[\w-]+|\b(?:req_|call_|tmp)\w{6,}"
    r"|\d{4}-\d\d-\d\dT?|\d\d?:\d\d(?::\d\d)?(?:\.\d+)?|\b\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds?)\b"
    r"|\b(?:lines?|col(?:umn)?|position|row) \d+|:\d+\b|\(\d+, ?\d+\)",
    re.I,
)
_OPENING = 400  # Work in progress is reported within this many characters of the start.
_EDGE_LINES = 10  # The agent may have added this many lines at each end of a result.
_COMPARED = 20_000  # This many characters at each end of an error are compared.


@dataclass
class Batch:
    pairs: list[tuple[Call, Message]]
    last: int  # This is the index of its last result.
    settings: Guard

    @cached_property
    def waits(self) -> bool:
        return any(
            _WAIT_TOOL.search(call.name) or _WAIT_COMMAND.search(command_of(call))
            for call, _ in self.pairs
        )

    @cached_property
    def failed(self) -> bool:
        polls = (command_of(c) and _UNFINISHED.search(r.text, 0, _OPENING) for c, r in self.pairs)
        all_failed = all(failed(*pair, self.settings) for pair in self.pairs)
        return all_failed and not self.waits and not any(polls)

    @cached_property
    def edits(self) -> bool:
        """Tell whether a command changes a file and then runs something, such as a test."""
        commands = (command_of(call) for call, _ in self.pairs)
        edits = filter(None, map(_EDIT_COMMAND.search, commands))
        return any(
            mark in edit.string[edit.end() :] for edit in edits for mark in ("&&", ";", "\n")
        )

    def repeats(self, other: "Batch") -> bool:
        """Tell whether both batches made the same calls and got the same results."""
        return self._calls == other._calls and self._results == other._results and not self.waits

    def fails_like(self, other: "Batch") -> bool:
        return self._calls == other._calls and self._errors == other._errors

    @cached_property
    def _calls(self) -> list[tuple[str, object]]:
        return [(call.name, parse_arguments(call)) for call, _ in self.pairs]

    @cached_property
    def _results(self) -> list[tuple[str, str, object]]:
        def ends(text: str) -> tuple[str, str]:
            lines = text.split("\n")
            edges = "\n".join(lines[:_EDGE_LINES] + lines[_EDGE_LINES:][-_EDGE_LINES:])
            return _ENVELOPE.sub("", edges), "\n".join(lines[_EDGE_LINES:-_EDGE_LINES])

        return [(*ends(split(result).words), result.media) for _, result in self.pairs]

    @cached_property
    def _errors(self) -> list[str]:
        texts = (split(result).words for _, result in self.pairs)
        ends = (t if len(t) < 2 * _COMPARED else t[:_COMPARED] + t[-_COMPARED:] for t in texts)
        return [_VARYING.sub("", _ENVELOPE.sub("", text)) for text in ends]


def runs(prompt: Prompt, start: int, settings: Guard, look_back: int) -> list[list[Batch]]:
    """Return the runs of batches from message `start` on, and `look_back` batches before it.

    Everything is newest first. The first run is the one that is still going, and may be empty.
    """
    found: list[list[Batch]] = [[]]
    end = len(prompt.messages)  # The results of the current turn end here.
    for index, message in prompt.newest_first():
        if message.role == "tool":
            continue
        if message.calls and (batch := _batch(prompt, index, end, settings)):
            found[-1].append(batch)
            look_back -= index < start
        elif _resets(message, settings):
            found.append([])
            look_back = 0 if index < start else look_back
        if message.role == "assistant":
            end = index
        if look_back == 0:
            break
    return found


def _batch(prompt: Prompt, turn: int, end: int, settings: Guard) -> Batch | None:
    pairs = pair_calls(prompt.messages[turn:end])
    results = {pair.call.id: pair.result for pair in pairs.values()}
    calls = [call for call in prompt.messages[turn].calls if call.name not in settings.exempt_tools]
    if not calls or any(call.id not in results for call in calls):
        return None
    calls.sort(key=lambda call: (call.name, call.arguments))
    return Batch([(call, results[call.id]) for call in calls], turn + max(pairs), settings)


def _resets(message: Message, settings: Guard) -> bool:
    if message.role == "assistant":
        return not is_stop(message)
    if message.role != "user":
        return False
    words = split(message).words
    if not words.strip():
        return bool(message.media)
    patterns = settings.reminder_patterns
    return not (_REMINDER.match(words) or any(pattern.search(words) for pattern in patterns))


def is_stop(message: Message) -> bool:
    return message.role == "assistant" and message.text.lstrip().startswith(STOP_OPENING)
