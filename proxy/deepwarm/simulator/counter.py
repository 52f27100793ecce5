"""Count the tokens of rendered prompts, with a tokenizer if there is one."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import deepseek_recipe as recipe

from deepwarm.settings import SetupError, as_setup_error
from deepwarm.text.tokens import estimate

# No token spans a special one, so the text between two is counted once, however often it is sent.
_SPECIAL = re.compile(r"(<｜[\w▁]+｜>|</?think>|｜DSML｜)")


class Counter:
    def __init__(self, tokenizer: Path | None = None) -> None:
        self.label = f"tokens counted with {tokenizer.name}" if tokenizer else "tokens estimated"
        self.plain = _load(tokenizer) if tokenizer else estimate  # This one keeps no text.
        self._count = lru_cache(maxsize=8192)(self.plain)

    def __call__(self, text: str) -> int:
        pieces = _SPECIAL.split(text)
        return len(pieces) // 2 + sum(map(self._count, pieces[::2]))


def _load(path: Path) -> Callable[[str], int]:
    with as_setup_error(f"can't read {path}"):
        text = path.read_text("utf-8-sig")
    try:
        tokenizer = recipe.Tokenizer.from_str(text)
    except (ValueError, RuntimeError):
        raise SetupError(f"{path} is not a Hugging Face tokenizer.json") from None
    return lambda text: len(tokenizer.encode(text))
