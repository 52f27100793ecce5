"""How a model's prompts are rendered, and the ids of DeepSeek's own API."""

from collections.abc import Sequence

from msgspec import Struct

from deepwarm.prompt import Tool


class Model(Struct, frozen=True):
    """The defaults suit a model of which nothing is known: they rely on nothing and claim least."""

    name: str  # The model is billed under this id.
    hoists_system: bool = False  # A later system message is rendered at the top.
    defers_tools: bool = False  # A deferred tool is rendered where it is loaded.
    repeats_namespaces: bool = False  # A namespace's description is rendered with each member.
    hits_any_prefix: bool = True  # Its cache doesn't need whole units.
    reads_media: bool = True  # It is shown images, and files that were uploaded to the API.
    is_deepseeks: bool = True  # Its template has a preamble, and a marker that opens the reasoning.

    def listed(self, tools: Sequence[Tool]) -> list[Tool]:
        """Return the tools that are rendered before the history."""
        return [
            tool for tool in tools if not (tool.ignored or (tool.deferred and self.defers_tools))
        ]


FLASH = Model("deepseek-flash", defers_tools=True, repeats_namespaces=True)
PRO = Model("deepseek-v4-pro", hoists_system=True, hits_any_prefix=False, reads_media=False)

KNOWN = {
    FLASH.name: FLASH,
    PRO.name: PRO,
    "deepseek-v4-flash": FLASH,
    "deepseek-chat": FLASH,
    "deepseek-reasoner": FLASH,
    "deepseek-v4-flash-vision-exp": FLASH,
}


def native_model(name: str, dialect: str) -> Model | None:
    """The model that DeepSeek's own API is known to serve for an id."""
    if dialect == "messages" and name.startswith("claude"):
        return PRO if name.startswith("claude-opus") else FLASH
    return KNOWN.get(name.removesuffix("[1m]"))
