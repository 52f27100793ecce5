"""One start of an agent: its words and its variables, while they are put together."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from deepwarm.providers.provider import Provider


@dataclass
class Start:
    url: str  # This is the proxy's address.
    scratch: Path  # This folder is deleted when the agent has ended.
    program: list[str]
    arguments: list[str]  # These are the user's own.
    env: dict[str, str]
    provider: Provider
    hosts: set[str]  # A key that is set up for one of these hosts is the provider's.
    ending: ExitStack  # It is closed when the agent has ended.
    added: list[str] = field(default_factory=list)  # These arguments go before the user's.
    model: str | None = None  # It is None if the agent chooses, and the proxy can't tell how.
    warnings: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return [*self.program, *self.added, *self.arguments]
