"""Agents with files, in the shapes of the real ones' tools. Their editors match exactly."""

import hashlib
import json
from pathlib import Path

from tests.harness import Agent, call, calls, result

PROFILE = Path(__file__).with_name("profile.json")
USUAL = "file_path", "old_string", "new_string"
# The tools to read, edit, write and run, and the arguments for a path, old text and new text.
KINDS = {
    "pi": ("read", "edit", "write", "bash", "path", "oldText", "newText"),
    "claude": ("Read", "Edit", "Write", "Bash", *USUAL),
    "qwen": ("read_file", "edit", "write_file", "run_shell_command", *USUAL),
    "dsh": ("read", "edit", "write", "bash", *USUAL),
    "opencode": ("read", "edit", "write", "bash", "filePath", "oldString", "newString"),
}
EXACT = ["pi", "claude", "qwen", "dsh"]


def digest(line):
    return hashlib.sha256(line.rstrip().encode()).hexdigest()[:8]


def edit_lines(text, *ranges, path="a.py"):
    """The model's call for (from, to, new text) ranges, with the hashes that `text` has there."""
    lines = text.split("\n") + [""] * 99
    edits = [
        {"from": a, "from_hash": digest(lines[a - 1]), "to": b, "to_hash": digest(lines[b - 1])}
        | {"new_text": new}
        for a, b, new in ranges
    ]
    return call("edit_lines", path=path, edits=edits)


def schema(*names):
    return {"type": "object", "properties": {n: {} for n in names}, "required": [names[0]]}


class Coder(Agent):
    def __init__(self, kind="pi", dialect="chat", text="", **settings):
        super().__init__(dialect, **settings)
        self.kind, self.files = kind, {"a.py": text}
        self.reader, self.editor, writer, shell, self.path, self.old, self.new = KINDS[kind]
        self.tools = {
            self.reader: schema(self.path, "offset", "limit"),
            self.editor: schema(self.path, *(["edits"] if kind == "pi" else [self.old, self.new])),
            writer: schema(self.path, "content"),
            shell: schema("command"),
        }

    def read(self, first=None, count=None):
        window = {"offset": first - (self.kind == "qwen"), "limit": count} if first else {}
        return call(self.reader, **{self.path: "a.py"}, **window)

    def do(self, *made):
        """Has the model make these calls, carries out what arrives, and sends the results."""
        self.asked = self.ask("Go on.", calls(*made))
        self.history += [result(native, self._run(native)) for native in self.asked.reply.calls]
        return self.send()

    def _run(self, native):
        if native.name not in self.tools:
            return f"Tool {native.name} not found"
        arguments = json.loads(native.arguments)
        path = arguments.get(self.path)
        if "content" in arguments:
            self.files[path] = arguments["content"]
            return f"Successfully wrote {path}"
        if path not in self.files:
            return f"File not found: {path}" if path else "Ran it."
        if native.name == self.reader:
            return self._show(self.files[path], arguments.get("offset"), arguments.get("limit"))
        (change,) = arguments.get("edits", [arguments])
        if (found := self.files[path].count(change[self.old])) != 1:
            return f"Found {found} occurrences of the text in {path}."
        self.files[path] = self.files[path].replace(change[self.old], change[self.new])
        return f"The file {path} has been updated."

    def _show(self, text, offset, limit):
        tagged = self.kind in ("dsh", "opencode")
        lines = (text.removesuffix("\n") if tagged else text).split("\n")
        start = 0 if offset is None else offset - (self.kind != "qwen")
        shown = lines[start : start + limit if limit else None]
        left, span = len(lines) - start - len(shown), f"{start + 1}-{start + len(shown)}"
        if self.kind == "pi":
            return "\n".join(shown) + f"\n\n[{left} more lines in file. Go on.]" * bool(left)
        if self.kind == "qwen":
            heading = f"Showing lines {span} of {len(lines)} total lines.\n\n---\n\n"
            return heading * bool(limit) + "\n".join(shown)
        mark = ": " if tagged else "\t"
        body = "\n".join(f"{n}{mark}{line}" for n, line in enumerate(shown, start + 1))
        footer = f"(Showing lines {span}.)" if left else "(End of file)"
        return f"<path>a.py</path>\n<content>\n{body}\n\n{footer}\n</content>" if tagged else body
