"""Follows a file of lines that is appended to, and may be torn, cut short or replaced. Free of Django."""

import json
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, Generic, NamedTuple, TypeVar

import orjson
from pydantic import ValidationError

from portal import limits
from portal.errors import InvalidArgumentError
from portal.limits import MB
from runs.ingest.folders import Entry

T = TypeVar("T")

BLOCK = 2 * MB
WINDOW = 4096
UNFINISHED = "The last line has no line break, so it is left until it is finished."
# What a parser raises on content of the wrong shape.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
UNREADABLE = (*MALFORMED, OSError, InvalidArgumentError)


def parse_json(data: bytes | str) -> Any:
    """NaN and Infinity, which Python writes although JSON lacks them, are read as None."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return json.loads(data, parse_constant=lambda _: None)


def explain(error: Exception) -> str:
    match error:
        case json.JSONDecodeError():
            return f"This is not valid JSON ({error.msg}, at character {error.pos + 1:,})."
        case UnicodeDecodeError():
            return "This is not UTF-8."
        case ValidationError():
            first = error.errors()[0]
            return f"{'.'.join(map(str, first['loc'])) or 'The content'}: {first['msg']}."
        case KeyError():
            return f"The field {error} is missing."
        case OSError():
            return f"This cannot be read: {error.strerror or error}."
        case _:
            return str(error)


class Position(NamedTuple):
    offset: int = 0
    line: int = 0
    checksum: int = 0
    """Of everything before the offset."""
    window: int = 0
    """The checksum of the last few bytes before it."""
    identity: str = ""
    size: int = 0
    modified: float = 0


class Line(NamedTuple, Generic[T]):
    number: int
    """From 1."""
    offset: int
    value: T


@dataclass(frozen=True)
class Chunk(Generic[T]):
    """About a BLOCK of whole lines. Blank and damaged ones are not among `lines`."""

    path: str
    lines: list[Line[T]]
    restarted: bool
    """What was read before is no longer how the file begins: drop what came from it, in the same commit."""
    damage: dict[int, str]
    start: Position
    data: bytes
    lead: bytes

    def before(self, line: Line[T]) -> "Chunk[T]":
        """The part before a line. Commit that and stop, and the next reading starts at the line."""
        return replace(
            self,
            lines=[kept for kept in self.lines if kept.number < line.number],
            damage={number: text for number, text in self.damage.items() if number < line.number},
            data=self.data[: line.offset - self.start.offset],
        )

    @property
    def end(self) -> Position:
        return self.start._replace(
            offset=self.start.offset + len(self.data),
            line=self.start.line + self.data.count(b"\n"),
            checksum=zlib.crc32(self.data, self.start.checksum),
            window=zlib.crc32((self.lead + self.data[-WINDOW:])[-WINDOW:]),
        )


def follow(file: IO[bytes], entry: Entry, at: Position, parse: Callable[[bytes], T]) -> Iterator[Chunk[T]]:
    """The lines after a position, as far as the file reaches now."""
    size = file.seek(0, os.SEEK_END)
    restarted = not still_begins_with(file, entry, at)
    if not restarted and size == at.offset == at.size and entry.identity == at.identity:
        return
    at = (Position() if restarted else at)._replace(
        identity=entry.identity, size=size, modified=entry.modified
    )
    lead = window_before(file, at.offset)
    while True:
        block = file.read(min(BLOCK, size - at.offset))
        if not block.endswith(b"\n"):
            block += file.readline(min(limits.DOCUMENT_BYTES.value + 1, size - at.offset - len(block)))
        whole = block.rfind(b"\n") + 1
        data, rest = block[:whole], block[whole:]
        chunk: Chunk[T] = Chunk(entry.path, [], restarted, {}, at, data, lead)
        _parse_into(chunk, parse)
        at, lead, restarted = chunk.end, (lead + data[-WINDOW:])[-WINDOW:], False
        past = _skip_line(file, at, rest) if len(rest) > limits.DOCUMENT_BYTES.value else None
        if rest and not past:
            chunk.damage[at.line + 1] = UNFINISHED
        yield chunk
        if past:
            lead = window_before(file, past.offset)
            at, too_long = past, limits.DOCUMENT_BYTES.refusal("The line")
            yield Chunk(entry.path, [], False, {at.line: too_long}, at, b"", lead)
        elif rest or not block:
            return
        if at.offset >= size:
            return


def _parse_into(chunk: Chunk[T], parse: Callable[[bytes], T]) -> None:
    offset, longest = chunk.start.offset, limits.DOCUMENT_BYTES.value
    for number, text in enumerate(chunk.data.split(b"\n")[:-1], chunk.start.line + 1):
        if len(text) > longest:
            chunk.damage[number] = limits.DOCUMENT_BYTES.refusal("The line")
        elif text and not text.isspace():
            try:
                chunk.lines.append(Line(number, offset, parse(text)))
            except UNREADABLE as error:
                chunk.damage[number] = explain(error)
        offset += len(text) + 1


def _skip_line(file: IO[bytes], at: Position, part: bytes) -> Position | None:
    offset, checksum = at.offset, at.checksum
    while part:
        offset, checksum = offset + len(part), zlib.crc32(part, checksum)
        if part.endswith(b"\n"):
            return at._replace(offset=offset, line=at.line + 1, checksum=checksum)
        part = file.readline(BLOCK)
    return None


def window_before(file: IO[bytes], offset: int) -> bytes:
    return file.read(offset - file.seek(max(0, offset - WINDOW)))


def still_begins_with(file: IO[bytes], entry: Entry, at: Position) -> bool:
    """The same file, grown, is checked only where it was left. Any other is checked from its start."""
    if file.seek(0, os.SEEK_END) < at.offset or zlib.crc32(window_before(file, at.offset)) != at.window:
        return False
    untouched = (entry.size, entry.modified) == (at.size, at.modified)
    if entry.identity == at.identity and (untouched or entry.size > at.size):
        return True
    return checksum_of(file, at.offset) == at.checksum


def checksum_of(file: IO[bytes], length: int) -> int:
    checksum = file.seek(0)
    while block := file.read(min(BLOCK, length - file.tell())):
        checksum = zlib.crc32(block, checksum)
    return checksum
