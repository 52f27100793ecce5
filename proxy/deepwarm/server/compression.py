"""Decode compressed bodies in bounded memory."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import zstandard

from deepwarm.server.client import MAX_BODY, too_large

READABLE = ("gzip", "x-gzip", "deflate", "zstd", "identity")
# A decompressor gets this many bytes at a time, which bounds what it can return. Deflate expands
# at most 1,032 times, to 4 MiB. A zstd block of 4 bytes can stand for 128 KiB, which makes 8 MiB.
_DEFLATE_STEP, _ZSTD_STEP = 4096, 256


class Undecodable(ValueError):
    pass


class Decoder:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.lower() or "identity"
        self._step = _ZSTD_STEP if self._encoding == "zstd" else _DEFLATE_STEP
        self._stream: Any = None
        self._head = b""  # The first two bytes of a stream tell its form.
        self.complete = self._encoding == "identity"

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        return iter((chunk,)) if self._encoding == "identity" else self._decompressed(chunk)

    def _decompressed(self, chunk: bytes) -> Iterator[bytes]:
        if self._encoding not in READABLE:
            raise Undecodable(self._encoding)
        if self._stream is None:
            chunk = self._head = self._head + chunk
            if len(chunk) < 2:
                return
        for start in range(0, len(chunk), self._step):
            data = chunk[start : start + self._step]
            while data:
                if self._stream is None or self._stream.eof:  # Another stream may follow.
                    self._stream = self._new_stream()
                try:
                    piece = self._stream.decompress(data)
                except (zlib.error, zstandard.ZstdError) as error:
                    raise Undecodable(str(error)) from None
                self.complete, data = self._stream.eof, self._stream.unused_data
                yield piece

    def _new_stream(self) -> object:
        if self._encoding == "zstd":
            return self._zstd.decompressobj()
        # Some clients send "deflate" without its zlib header.
        headed = self._head[0] & 15 == 8 and int.from_bytes(self._head[:2]) % 31 == 0
        return zlib.decompressobj(31 if self._encoding != "deflate" else 15 if headed else -15)

    @cached_property
    def _zstd(self) -> zstandard.ZstdDecompressor:
        return zstandard.ZstdDecompressor(max_window_size=2 * MAX_BODY)


def decoded(body: bytes, encoding: str) -> bytes | None:
    """Decode a whole body. Return None if it is not valid in its encoding."""
    decoder, pieces, size = Decoder(encoding), [], 0
    try:
        for piece in decoder.feed(body):
            if (size := size + len(piece)) > MAX_BODY:
                raise too_large()
            pieces.append(piece)
    except Undecodable:
        return None
    return b"".join(pieces) if decoder.complete else None
