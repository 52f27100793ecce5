"""The dashboard: one self-contained page that reads `/stats`, so it works offline."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files

from deepwarm.agents.recipes import AGENTS
from deepwarm.feature import Feature


@cache
def page(features: tuple[Feature, ...]) -> tuple[str, str]:
    """The HTML, and a content security policy that lets nothing run but its own script."""
    html, style, *scripts = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "format.js", "chart.js", "page.js")
    )
    described = json.dumps({feature.name: feature.description for feature in features})
    script = "\n".join(scripts).replace("/*descriptions*/ {}", described.replace("<", r"\u003c"))
    agents = "".join(
        f"<details><summary>{escape(agent.title)}</summary><p>{escape(agent.where)}</p>"
        f"<pre data-setting>{escape(agent.setting)}</pre></details>"
        for agent in AGENTS
    )
    for mark, text in (("/*style*/", style), ("/*script*/", script), ("<!--agents-->", agents)):
        html = html.replace(mark, text)
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
        f"style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    )
    return html, policy


def _digest(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
