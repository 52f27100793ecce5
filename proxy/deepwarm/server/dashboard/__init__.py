"""The dashboard is one self-contained page that reads `/stats`, so it works offline."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from deepwarm.agents.recipes import AGENTS
from deepwarm.ledger.breaks import advice_table
from deepwarm.pipeline.feature import Feature

_SCRIPTS = (
    *("vendor/htm-preact", "vendor/uplot", "format", "live", "request", "earlier", "layers"),
    *("chart", "parts", "conversation", "attention", "spending", "list", "page"),
)


@cache
def page(features: tuple[Feature, ...]) -> tuple[str, str]:
    """The HTML, and a content security policy that lets nothing run but its own script."""
    known = {
        "features": {feature.name: feature.description for feature in features},
        "causes": advice_table()["headings"],
        "agents": [[agent.title, agent.where, agent.setting_for("{url}")] for agent in AGENTS],
    }
    constants = f"const KNOWN = {json.dumps(known)};".replace("<", r"\u003c")
    script = "\n".join([constants, *(_read(f"{name}.js") for name in _SCRIPTS)])
    style = _read("vendor/uplot.css") + _read("page.css")
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
        f"form-action 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    )
    return _read("page.html").replace("/*style*/", style).replace("/*script*/", script), policy


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
