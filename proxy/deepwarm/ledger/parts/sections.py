"""Names a prompt's segments: the files and sections of instructions, and the tools' servers."""

import re
from collections.abc import Iterator
from itertools import islice

from deepwarm.ledger.parts import MCP
from deepwarm.text.display import printable

_MAX_NAME, _MAX_LANDMARKS = 48, 200
# Each of these is a whole line. The first group has the ways in which agents introduce a file.
_LANDMARK = re.compile(
    r"""\n(?:
        (?:Contents\ of\ |Instructions\ from:\ |---\ Context\ from:\ |<\w+\ path="|\#\#?\ )
            (?P<file>[^\n"]{0,300}?\.(?:mdc?|txt))(?:[":]|\ \(|\ ---|\ instructions|(?=\r?\n))[^\n]*
        | (?P<end>---\ End\ of\ |</INSTRUCTIONS>|</\w+_instructions>)[^\n]*
        | (?P<skills>The\ following\ skills\ |Skills\ provide\ |<available_skills>)[^\n]*
        | (?P<agents>Available\ agent\ types)[^\n]*
        | \#\ (?P<heading>[^\n]{1,80})
        | <(?P<tag>/?[\w-]{1,40})>\r?
    )(?=\n)""",
    re.X,
)
_MCP_SERVER = re.compile(r"mcp__(.+?)(?:__|$)")
_PREFIX = re.compile(r"(?:tools/)?(?:mcp[_-])?[^\W_]+[_.-](?!.* \(MCP\))")


def sections(text: str) -> Iterator[tuple[str, str]]:
    """Cut instructions into sections, each with the name of its file, heading or tag, if any.

    A file's own headings don't divide it, and neither do the tags under a heading.
    """
    file = heading = tag = ""
    done = 0
    for found in islice(_LANDMARK.finditer(f"\n{text}\n"), _MAX_LANDMARKS):
        before, at = file or tag or heading, found.start()
        if found["file"]:
            file = re.split(r"[/\\]", found["file"])[-1]
        elif found["skills"] or found["agents"]:
            file, tag, heading = "", "", "skills" if found["skills"] else "agent types"
        elif found["end"] or found["tag"] == f"/{tag}":
            file, tag, at = "", "", found.end()
        elif found["heading"] and not (file or tag):
            heading = found["heading"].strip()
        elif found["tag"] and not (file or tag or heading or found["tag"].startswith("/")):
            tag = found["tag"]
        if (file or tag or heading) != before:
            yield _short(before), text[done:at]
            done = at
    yield _short(file or tag or heading), text[done:]


def opens_with_a_file(text: str) -> bool:
    """Whether a user message is a rules file, which is how Codex sends one."""
    return text.startswith("# AGENTS.md instructions")


def tool_name(name: str) -> str:
    """A tool's name or, if it belongs to an MCP server, that of the server."""
    server = _MCP_SERVER.match(name)
    return _short(server[1]) + MCP if server else _short(name)


def family(name: str) -> str:
    """Most agents start the names of a server's tools alike: `github_star` is of `github_*`."""
    return f"{prefix[0]}*" if (prefix := _PREFIX.match(name)) else name


def _short(name: str) -> str:
    return printable(name[:_MAX_NAME])
