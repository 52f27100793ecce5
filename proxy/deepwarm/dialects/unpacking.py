"""Find the plain text in a part or an item that the API would skip or refuse.

One rule serves all types, known or not. A part's *body* is what it holds: text, an encoded file or
more parts. If that is text, it goes as text, between two lines that say what the part was:

    [document, title: Refunds]

    Refunds take five days.

    [end of document]
"""

import re
from base64 import b64decode
from typing import Any
from urllib.parse import unquote_to_bytes

from msgspec import json

TEXT = ("text", "input_text", "output_text")
IMAGES = ("image", "image_url", "input_image")
# The blocks of calls and of reasoning have a meaning of their own, and must go back as they came.
# None of them has an `output`, as a result of an unknown type does.
_NOT_CONTENT = re.compile("tool|thinking|reasoning")
_HOLDERS = ("source", "file", "resource", "image_url")  # The body may be one level down, in these.
_BODIES = ("text", "content", "output", "refusal", "encrypted_content")
_FINDINGS = ("results", "outputs", "logs", "error")  # Another provider's tools answer in these.
_FILES = ("file_data", "data", "blob", "file_url", "image_url", "url")
_MEDIA_TYPES = ("media_type", "mediaType", "mime_type", "mimeType")
# These fields mean nothing to the model. Any other that is a word or a number goes into the label.
_PLUMBING = {"type", "id", "status", "signature", "detail", "encrypted_content", *_MEDIA_TYPES}
_UNLABELLED = ("refusal", "encrypted_content")  # These are the speaker's own words.
_DATA_URL = re.compile(r"data:([^,]{0,200}),")
_NOT_TEXT = re.compile(r"image/|audio/|video/|application/pdf")
# A Fernet token, or else a long stretch of base64. A path or a word is shorter, or lacks a digit.
_CIPHERTEXT = re.compile(r"gAAAA[\w=-]+|(?=.*\d)(?=.*[A-Z])[\w+/=-]{64,}", re.A)
_UNREADABLE = "[deepwarm] The agent sent something here that you can't be shown: {}."


def unpacked(part: dict[str, Any]) -> list[Any] | None:
    """Return the strings and images that stand for a part, or None if it has no text to give."""
    kind = str(part["type"])
    if kind in TEXT or (_NOT_CONTENT.search(kind) and "output" not in part):
        return None
    fields = fields_of(part)
    key = next(filter(fields.get, (*_BODIES, *_FILES, *_FINDINGS)), "")
    if key == "encrypted_content" and is_encrypted(part):
        return [_UNREADABLE.format("encrypted content")]
    body = _text_of_a_file(fields[key], fields) if key in _FILES else fields.get(key)
    if not isinstance(body, str | list):
        return [""] if kind in _UNLABELLED else None
    inner = [body] if isinstance(body, str) else [new for old in body for new in _inner(old)]
    if kind in _UNLABELLED:
        return inner
    rest = sorted(fields.keys() - _PLUMBING - {key})
    names = (
        f"{name}: {fields[name]}" for name in rest if isinstance(fields[name], str | int | float)
    )
    return [f"[{', '.join([kind, *names])}]", *inner, f"[end of {kind}]"]


def _inner(part: Any) -> list[Any]:
    """The API never looked inside the outer part, so no inner one may give it cause to refuse."""
    if not (isinstance(part, dict) and "type" in part):
        return [part if isinstance(part, str) else json.encode(part).decode()]
    if part["type"] in TEXT:
        return [str(part.get("text") or "")]
    return unpacked(part) or [part if part["type"] in IMAGES else _UNREADABLE.format(part["type"])]


def fields_of(part: dict[str, Any]) -> dict[str, Any]:
    holder = next((key for key in _HOLDERS if isinstance(part.get(key), dict)), None)
    return {**part, holder: None, **part[holder]} if holder else part


def is_encrypted(part: dict[str, Any]) -> bool:
    """Codex calls a sub-agent's task encrypted even if no provider has encrypted it."""
    secret = part.get("encrypted_content")
    return isinstance(secret, str) and bool(_CIPHERTEXT.fullmatch(secret))


def has_an_image(file: dict[str, Any]) -> bool:
    return str(file.get("file_data")).startswith("data:image/")


def _text_of_a_file(data: Any, fields: dict[str, Any]) -> str | None:
    if not isinstance(data, str):
        return None
    if fields["type"] == "text":
        return data
    url = _DATA_URL.match(data)
    media_type = url[1] if url else next(filter(None, map(fields.get, _MEDIA_TYPES)), "")
    if _NOT_TEXT.match(str(media_type)) or (fields["type"] in IMAGES and not url):
        return None
    data = data[url.end() :] if url else data
    if data.startswith("JVBERi0"):  # A PDF begins like this in base64, and may be all ASCII.
        return None
    try:
        is_base64 = not url or url[1].endswith(";base64")
        raw = b64decode("".join(data.split()), None, True) if is_base64 else unquote_to_bytes(data)
        return None if b"\0" in raw else raw.decode("utf-8-sig")
    except ValueError:
        return None
