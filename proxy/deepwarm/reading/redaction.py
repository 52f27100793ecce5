"""Tell when text was changed in order to hide something. What it hid must not be sent again."""

import re
from collections import Counter

from deepwarm.reading.values import values

# The words are only a help. The shapes need none.
_HIDDEN = "redacted|censored|scrubbed|masked|脱敏|隐藏"
_BLOT = re.compile(
    r"[*•●█▇■]{3,}|(?<=[^\n#])#{4,}|[xX]{4,}|(?<![\w.,:+-])0{4,}(?![\w-])"
    rf"|(?<![\w/-])(?i:{_HIDDEN})(?![\w/-]|\.\w)|REDACTED|已(?:{_HIDDEN})"
)
# A word or two in brackets, as in `[HIDDEN]` or `<EMAIL_1>`.
_PLACEHOLDER = re.compile(r"[\[<{(【（]+[^\W\d][\w :-]{1,40}[\]>})】）]+|…|\.\.\.")
_WORD = re.compile(r"[\w@.+-]*\w")
_SECRET_LENGTH = 8


def blots_out(old: str, new: str) -> bool:
    """Whether the new text has more of the marks that can only mean a redaction."""
    return bool(Counter(_BLOT.findall(new)) - Counter(_BLOT.findall(old)))


def redacts(old: str, new: str) -> bool:
    """Whether a line, or a few, are as they were but for something that has been covered up."""
    if blots_out(old, new):
        return True
    before, after = (Counter(_WORD.findall(text)) for text in (old, new))
    lost = before - after
    gained = Counter(_PLACEHOLDER.findall(new)) - Counter(_PLACEHOLDER.findall(old))
    # Apart from the placeholders, hardly anything has been added.
    added = Counter(_WORD.findall(_PLACEHOLDER.sub(" ", new))) - before
    if lost and gained and added.total() <= gained.total():
        return True
    return _secrets(old) > _secrets(new) and (after - before).total() <= 2


def _secrets(text: str) -> int:
    """Count the long values and the addresses."""
    return text.count("@") + sum(len(value) >= _SECRET_LENGTH for value in values(text))
