"""Tell when an agent has cleared an old tool result to save tokens, and has not edited it."""

import re

from deepwarm.reading.overlap import common_ends
from deepwarm.reading.redaction import blots_out

_MAX_PLACEHOLDER = 200
_BRACKETED = re.compile(r"[\[(<【（].*[\])>】）]")
_MUCH_LONGER = 10


def is_cleared(old: str, new: str) -> bool:
    """A placeholder of one line stands for the whole result, or for most of it."""
    start, end = common_ends(old, new)
    placeholder = new[start : len(new) - end].strip()
    if len(placeholder) > _MAX_PLACEHOLDER or "\n" in placeholder or blots_out(old, new):
        return False
    removed = len(old) - start - end
    if _BRACKETED.fullmatch(new.strip()) and start + end < len(new) // 2:
        return True
    return 2 * removed > len(old) and removed > _MUCH_LONGER * max(len(placeholder), 20)
