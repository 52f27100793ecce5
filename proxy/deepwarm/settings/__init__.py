"""The settings. `tables.py` has each one, and its names are imported from here.

The tables need pydantic, which takes many times as long to import as `deepwarm stats --line` may
take in all. So they are loaded on first use, and this module has what that command needs too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

Currency = Literal["USD", "CNY"]
DEFAULT_CURRENCY: Currency = "USD"
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8484


class SetupError(Exception):
    """Something that the user has to put right. The message is one line, and says what."""

    status = 2  # The command exits with this.


@contextmanager
def as_setup_error(problem: str) -> Iterator[None]:
    """Report trouble with a file in one line, such as "can't read x.toml: Permission denied"."""
    try:
        yield
    except OSError as error:
        raise SetupError(f"{problem}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{problem}: it isn't UTF-8") from None


if TYPE_CHECKING:
    from deepwarm.settings.tables import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module

        return getattr(import_module(f"{__name__}.tables"), name)
