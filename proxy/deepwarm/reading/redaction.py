"""Tell when text was changed to hide or replace a secret. That must not be sent again."""

import re
from collections import Counter
from collections.abc import Iterator

from deepwarm.reading.credentials import loses_a_credential
from deepwarm.reading.overlap import common_ends
from deepwarm.reading.values import values

# The words are only a help. The shapes need none.
_HIDDEN = "redacted|censored|scrubbed|masked|withheld|anonymous|anonymi[sz]ed|脱敏|隐藏"
_BLOT = re.compile(
    r"[*•●]{3,}|(?<=[^\n#])#{4,}|[xX]{4,}|[xX]{2,}[- ][xX]{2,}|(?<![\w.,:+-])0{4,}(?![\w-])"
    rf"|(?<![\w/-])(?i:{_HIDDEN})(?![\w/-]|\.\w)|REDACTED|已(?:{_HIDDEN})"
)
_BLOCKS = re.compile(r"([█▇■＊])\1\1")  # A progress bar has these too, but had some before.
_MASK = re.compile(r"([^\w\s/\\|,;:.…+-])(?:\1|[ -])*")
_SECRET_WORD = re.compile(r"(?i)secret|private|sensitiv|confidenti|hidden|\bpii\b|key|密|敏感")
_LABEL = re.compile(r"[\[<{(【（]+[A-Z][A-Z\d_ :-]{2,40}[\]>})】）]+")  # As in `<EMAIL_1>`.
_STAND_IN = re.compile(r"[A-Z]{3,}(?:_[A-Z]+)*_\d\d?|(\d)(?:[-. ]?\1){7,}")
_PLACEHOLDER = re.compile(r"[\[<{(【（]+[^\W\d][\w ,.:'-]{1,120}[\]>})】）]+|…|\.\.\.")
_WORD = re.compile(r"[\w@.+-]*\w")
_SECRET_LENGTH = 8
_MAX_LINES, _NEAR, _MIN_ALIKE = 200, 3, 4


def has_a_blot(old: str, new: str) -> bool:
    """Whether the new text has more of the marks that can only mean a redaction."""
    blocks = (block not in old and "░" not in new for block in _BLOCKS.findall(new))
    return bool(Counter(_BLOT.findall(new)) - Counter(_BLOT.findall(old))) or any(blocks)


def blots_out(old: str, new: str) -> bool:
    """Whether a change is surely a redaction. This suits text whose words change anyway."""
    return has_a_blot(old, new) or any(
        _is_masked(was, now) for was, now in _changed_lines(old, new)
    )


def redacts(old: str, new: str) -> bool:
    """Whether a line, or a few, are as they were but for something that has been covered up."""
    if blots_out(old, new):
        return True
    return any(_is_covered_up(*pair) for pair in ((old, new), *_changed_lines(old, new)))


def hides_a_secret(old: str, new: str) -> bool:
    """Whether a few lines that were replaced or removed had what no mode may send again."""
    return loses_a_credential(old, new) or (bool(new) and redacts(old, new))


def names_a_secret(placeholder: str) -> bool:
    return bool(_SECRET_WORD.search(placeholder))


def _changed_lines(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each new line, after the lost one near its place that is most like it."""
    before, after = old.splitlines(), new.splitlines()
    staying = set(before) & set(after)
    gone, come = ([line for line in side if line not in staying] for side in (before, after))
    for at, now in enumerate(come[:_MAX_LINES]):
        if near := gone[max(at - _NEAR, 0) : at + _NEAR + 1]:
            alike, was = max((sum(common_ends(was, now)), was) for was in near)
            if alike >= _MIN_ALIKE or len(gone) == len(come):
                yield was, now


def _is_masked(was: str, now: str) -> bool:
    """Whether part of a line has given way to one repeated sign, a label or a stand-in value."""
    start, end = common_ends(was, now)
    lost, gained = was[start : len(was) - end], now[start : len(now) - end]
    if sum(map(str.isalnum, lost)) >= 2 and start + end:
        is_a_label = _LABEL.fullmatch(gained) and not _LABEL.search(was)
        if is_a_label or (start and end and gained in ("...", "…")) or _MASK.fullmatch(gained):
            return True
    has_a_stand_in = _STAND_IN.search(now) and not _STAND_IN.search(was)
    return bool(has_a_stand_in) and any(
        len(v) >= _SECRET_LENGTH for v in values(was) if v not in now
    )


def _is_covered_up(old: str, new: str) -> bool:
    before, after = (Counter(_WORD.findall(text)) for text in (old, new))
    # One word in brackets that follows another is state, unless it is now a label.
    gained = max(len(kind.findall(new)) - len(kind.findall(old)) for kind in (_PLACEHOLDER, _LABEL))
    # Apart from the placeholders, hardly anything has been added.
    added = Counter(_WORD.findall(_PLACEHOLDER.sub(" ", new))) - before
    if before - after and gained > 0 and added.total() <= gained:
        return True
    return _secrets(old) > _secrets(new) and (after - before).total() <= 2


def _secrets(text: str) -> int:
    """Count the long values and the addresses."""
    return text.count("@") + sum(len(value) >= _SECRET_LENGTH for value in values(text))
