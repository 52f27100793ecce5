"""Appends one line of advice to the tool errors that models most often repeat."""

import re

from deepwarm.prompt import Call, Message
from deepwarm.reading.failures import failed
from deepwarm.rewrites.draft import Draft

_HINTS = {
    r"(?:path|file_?path|file ?name)\W{0,3}(?: \w+){0,3} (?:empty|required|missing)"
    r"|empty (?:file )?path"
    r"|no such file or directory(?:, \w+|:) (?:''|\"\")": (
        "The path was empty. Give the path of a file."
    ),
    r"permission denied|\bEACCES\b|\bEPERM\b|operation not permitted|access is denied": (
        "The same call will be denied again. Find a way that you are allowed, or ask the user."
    ),
    r"(?:old[ _]?(?:text|string|str)|(?:string|text) to replace|search block)"
    r".{0,30}not (?:be )?found"
    r"|(?:not|failed to) find (?:the )?(?:exact text|old[ _]?(?:text|string)|expected lines)"
    r"|0 occurrences found": (
        "Read the file again, and copy the text to replace exactly, white space included."
    ),
    r"offset.{0,40}(?:beyond|past|exceeds|out of range)|shorter than the provided offset": (
        "The file ends before that offset. Use a smaller one, or none."
    ),
}
_COMPILED = [(re.compile(pattern, re.I), hint) for pattern, hint in _HINTS.items()]
_LOOK_AT = 600  # characters; further in, a phrase is likely some program's output


def error_hints(draft: Draft) -> bool:
    calls: dict[str, Call] = {}

    def hint(_: int, message: Message) -> Message | None:
        calls.update({call.id: call for call in message.calls})
        call = calls.get(message.call_id) if message.role == "tool" else None
        if call is None or not failed(call, message, draft.settings.guard):
            return None
        for pattern, advice in _COMPILED:
            if pattern.search(message.text, 0, _LOOK_AT):
                return message.but(text=f"{message.text}\n\n[hint] {advice}")
        return None

    return draft.settings.rewrites.error_hints and draft.each(hint)
