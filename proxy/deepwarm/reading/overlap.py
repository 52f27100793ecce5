"""How much two texts have in common at their ends."""

from typing import AnyStr


def common_length(one: AnyStr, other: AnyStr) -> int:
    """The length of two texts' common start, found by halving so that the scan runs in C."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def common_ends(one: str, other: str) -> tuple[int, int]:
    """The lengths of the common start, and of the common end of what is left."""
    start = common_length(one, other)
    rest = min(len(one), len(other)) - start
    return start, common_length(one[len(one) - rest :][::-1], other[len(other) - rest :][::-1])
