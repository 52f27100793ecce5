"""Read a task: the paths that it names, and the words to search for. None of it is syntax."""

import re
from collections import defaultdict
from collections.abc import Iterable

_MAX_WORDS = 48
_MAX_NAMESAKES = 3  # A name that fits more files than this is left to the search.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao and CJK
_LETTER = rf"[^\W{_UNSPACED}]"
_COMPOUND = re.compile(rf"{_LETTER}+(?:[./-]{_LETTER}+)*")
_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[^\W\d_][^\W_A-Z]*")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|ies|es|(?<!s)s|e|y|ions?)$")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the and for that this with from when not are was were has have had but can should would "
        "will its into than then them they there which while also only some any all now does did "
        "been being because instead please fix fixes fixed feat chore add adds added use make",
    )
)


def search_words(text: str) -> list[str]:
    """Return lower-case strings to find anywhere in a file, in the order of the text.

    `parseHeaders` gives itself, `pars` and `header`. Chinese gives each pair of characters.
    """
    words: list[str] = []
    for compound in _COMPOUND.findall(text):
        names = re.split(r"[./-]", compound)
        parts = [part.lower() for part in _PART.findall(compound)]
        words += [name.lower() for name in (compound, *names) if len(_PART.findall(name)) > 1]
        words += [_ENDING.sub("", part) for part in parts if part not in _COMMON]
    spaced = list(dict.fromkeys(word for word in words if len(word) > 2 or not word.isascii()))
    return spaced[:_MAX_WORDS] + list(dict.fromkeys(_PAIR.findall(text)))[:_MAX_WORDS]


def named_paths(task: str, paths: Iterable[str]) -> dict[str, list[int]]:
    """Find the files that a task names by their path or its end, with lines as in `app.py:12`."""
    task = task.replace("\\", "/")
    # For each place where a file's name ends, these are the files and how much of their path fits.
    places: dict[int, dict[str, int]] = defaultdict(dict)
    for path in paths:
        name = path.rpartition("/")[2]
        if name not in task:
            continue
        parts = path.split("/")
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            is_a_word = ending.isalpha() and ending.islower()  # Such as a script named `test`.
            if ending in task and not is_a_word:
                alone = rf"(?<![\w.-]){re.escape(ending)}(?![\w/-]|\.\w)"
                for match in re.finditer(alone, task, re.ASCII):
                    # A whole path counts for more than the same text as the end of a longer one.
                    places[match.end()].setdefault(path, len(ending) + (ending == path))
    named: dict[str, list[int]] = {}
    for end, fits in sorted(places.items()):
        longest = max(fits.values())
        best = [path for path, fit in fits.items() if fit == longest]
        line = re.match(r'(?::|#L|", line )(\d{1,7})', task[end:])
        if len(best) <= _MAX_NAMESAKES:
            for path in best:
                named.setdefault(path, []).extend([int(line[1])] if line else [])
    return named
