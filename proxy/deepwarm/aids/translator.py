"""Turns one reply's calls to offered tools into native ones."""

import logging
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.aids import line_edits, minimal
from deepwarm.aids.choice import Aids
from deepwarm.aids.files import known_text
from deepwarm.history.turns import arguments_of, parse_arguments
from deepwarm.prompt import Call, Original, Prompt, Reply
from deepwarm.reading.vocabulary import Toolbox

log = logging.getLogger("deepwarm")
_AROUND = 100  # lines that are read on each side of a mismatch far into a file
_UNCHANGED = "[deepwarm] edit_lines changed nothing. {}\nThe file was read instead:"
_NOT_RUN = "[deepwarm] This call's arguments don't fit its tool, so nothing was done."


class _Translation(NamedTuple):
    native: Call
    remark: str = ""
    outcome: str = ""


class Translator:
    """Gives one call the same translation however often it is asked, and never raises."""

    def __init__(self, said: Prompt, aids: Aids) -> None:
        assert aids.native
        self._said, self._native = said, aids.native
        self._done: dict[tuple[str, str, str], _Translation] = {}
        self.names = {line_edits.NAME} if aids.given.hashlines else set()
        # The first turn stays in the history, so a model may go on using its tools.
        if aids.given.persona:
            self.names |= {minimal.SHELL, minimal.EDITOR} - aids.native.schemas.keys()
        if aids.given.minimal:
            self.names.add(minimal.SHELL)

    def __call__(self, call: Call) -> Call:
        return self._translation(call).native

    def delivered(self, reply: Reply) -> Reply:
        """A reply as the client got it, with the model's own calls as its originals."""
        if reply.message is None:
            return reply
        found = {call: self._translation(call) for call in reply.message.calls}
        calls = tuple(translation.native for translation in found.values())
        words = self._native.words
        paths = [arguments_of(c).get(words.path) for c in calls if c.name != words.read]

        def alone(native: Call) -> bool:
            """Beside another change to its file, an edit's line numbers would be wrong."""
            return paths.count(arguments_of(native).get(words.path)) == 1

        originals = tuple(
            Original(call, remark, outcome if alone(native) else "")
            for call, (native, remark, outcome) in found.items()
            if call.name in self.names and (remark or native != call)
        )
        return replace(reply, message=reply.message.but(calls=calls, originals=originals))

    def _translation(self, call: Call) -> _Translation:
        if call.name not in self.names:
            return _Translation(call)
        key = call.id, call.name, repr(parse_arguments(call))
        if key not in self._done:
            try:
                self._done[key] = self._translate(call, self._native)
            except Exception:
                log.debug("a call could not be translated", exc_info=True)
                self._done[key] = _Translation(call)
        return self._done[key]

    def _translate(self, call: Call, native: Toolbox) -> _Translation:
        if call.name != line_edits.NAME:
            translated = minimal.translate(call, native)
            return _Translation(translated) if translated else _Translation(call, _NOT_RUN)
        arguments = arguments_of(call)
        if not isinstance(path := arguments.get("path"), str) or not path:
            return _Translation(call, _NOT_RUN)
        known = known_text(path, self._said.messages, native.words)
        trims = bool(native.words.trims and native.words.trims.search(path))
        try:
            old, new, outcome = line_edits.replacement(arguments.get("edits"), known, trims)
        except line_edits.Mismatch as mismatch:
            window = (mismatch.line - _AROUND, 2 * _AROUND) if mismatch.line > 2 * _AROUND else ()
            return _Translation(native.read(call.id, path, *window), _UNCHANGED.format(mismatch))
        return _Translation(native.edit(call.id, path, old, new), outcome=f"[deepwarm] {outcome}")


def translator_for(said: Prompt, aids: Aids) -> Translator | None:
    translator = Translator(said, aids) if aids.native else None
    return translator if translator and translator.names else None
