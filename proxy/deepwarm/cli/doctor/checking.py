"""A *check* returns what it found. It raises `Doubt` to warn, and `SetupError` to fail."""

from collections.abc import Callable

from deepwarm.settings import SetupError
from deepwarm.text.display import printable


class Doubt(Exception):
    """A check raises this to print a warning without failing."""


def run_check(name: str, check: Callable[[], str]) -> bool:
    try:
        label, detail = "ok", check()
    except Doubt as doubt:
        label, detail = "warn", str(doubt)
    except SetupError as error:
        label, detail = "FAIL", str(error)
    print(printable(f"{label:<5} {name}: {detail}"))
    return label != "FAIL"
