"""The names and contents of files that users bring."""

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import IO, cast

from portal.errors import InvalidArgumentError
from portal.limits import CANDIDATE_BYTES, Limit

MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Incoming:
    path: str
    size: int
    executable: bool
    open: Callable[[], IO[bytes]]
    modified: float = 0
    """In seconds since 1970, where an archive records it."""

    def digest(self) -> str:
        with self.open() as content:
            return hashlib.file_digest(cast(BufferedReader, content), "sha256").hexdigest()


def printable(name: str) -> str:
    """A name as it can stand in a message, whatever it holds."""
    return _UNDECODED.sub("?", _CONTROL.sub("?", name[:MAX_PATH_BYTES]))


def path_parts(name: str) -> list[str]:
    """The steps from a folder to a path that stays inside it. The folder itself has none."""
    if len(name) > 4 * MAX_PATH_BYTES:
        raise InvalidArgumentError(f"The path '{printable(name[:60])}...' is too long.")
    path = posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    if re.match("/|[A-Za-z]:", path):
        raise InvalidArgumentError(f"The path '{printable(name)}' is absolute, not relative to the folder.")
    if path.partition("/")[0] == "..":
        raise InvalidArgumentError(f"The path '{printable(name)}' leaves the folder.")
    return [] if path == "." else path.split("/")


def safe_path(name: str) -> str:
    """The normalised, relative POSIX form of a path, fit to store and to join to a folder."""
    parts = path_parts(name)
    path = "/".join(parts)
    if not path:
        problem = "names no file"
    elif _CONTROL.search(name):
        problem = "holds a control character"
    elif _UNDECODED.search(name):
        problem = (
            "is not stored as UTF-8, as happens in zips made on Windows. "
            "Rename the file, pack it as a tar.gz or upload the folder itself"
        )
    elif len(path.encode()) > MAX_PATH_BYTES or any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        problem = f"is too long: a name may have {MAX_NAME_BYTES} bytes and a path {MAX_PATH_BYTES:,}"
    else:
        return path
    raise InvalidArgumentError(f"The path '{printable(name)}' {problem}.")


def decode_text(data: bytes, name: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidArgumentError(f"{name}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise InvalidArgumentError(f"{name} holds NUL bytes, so it is binary or UTF-16. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_file(path: str, text: str, *, executable: bool = False) -> Incoming:
    data = text.encode(errors="replace")
    return Incoming(path, len(data), executable, partial(BytesIO, data))


def text_at(path: Path, limit: Limit = CANDIDATE_BYTES) -> str:
    limit.check(path.stat().st_size, str(path))
    return decode_text(path.read_bytes(), str(path))
