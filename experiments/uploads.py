"""A browser's folder upload: a listing of every file, and the contents of those worth sending, end to end.

Browsers strip folders from file names, and Django would hold a temporary file open for each of 20,000 files.
"""

import io
from dataclasses import dataclass, replace
from typing import IO, Any

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from experiments.folders import Folder
from portal.errors import InvalidArgumentError
from portal.files import Incoming

_LISTING = TypeAdapter(list[tuple[str, NonNegativeInt]])


@dataclass
class _Part:
    """Opens one file's stretch of the upload."""

    index: int
    size: int
    contents: IO[bytes]
    offset: int = 0

    def __call__(self) -> IO[bytes]:
        return io.BufferedReader(_Window(self.contents, self.offset, self.offset + self.size))


class _Window(io.RawIOBase):
    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._position, self._end = file, start, end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(min(len(buffer), self._end - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def wanted(listing: Any, config: str | None) -> list[int]:
    """Which entries of the listing to send, in order. What is left out never leaves the user's machine."""
    return [part.index for part in _arrange(listing, config, io.BytesIO())[1]]


def folder(listing: Any, config: str | None, contents: IO[bytes], size: int) -> Folder:
    found, parts = _arrange(listing, config, contents)
    if sum(part.size for part in parts) != size:
        raise InvalidArgumentError("The files changed while they were being sent. Choose the folder again.")
    return replace(found, files={path: _mark_if_program(file) for path, file in found.files.items()})


def _mark_if_program(file: Incoming) -> Incoming:
    """Browsers do not tell which files are executable."""
    with file.open() as content:
        return replace(file, executable=content.read(4).startswith((b"#!", b"\x7fELF")))


def _arrange(listing: Any, config: str | None, contents: IO[bytes]) -> tuple[Folder, list[_Part]]:
    try:
        entries = _LISTING.validate_python(listing)
    except ValidationError:
        raise InvalidArgumentError("listing must be a list of [path, size] pairs.") from None
    files = (
        Incoming(path, size, False, _Part(index, size, contents))
        for index, (path, size) in enumerate(entries)
    )
    found = Folder.from_files(files, config)
    parts = [file.open for file in found.files.values() if isinstance(file.open, _Part)]
    offset = 0
    for part in parts:
        part.offset, offset = offset, offset + part.size
    return found, parts
