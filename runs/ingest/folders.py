"""A read-only view of files, alike for a folder on disk, an archive and a mirror. Free of Django."""

import errno
import os
import re
import stat
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import join
from typing import IO

from portal import limits
from portal.errors import InvalidArgumentError
from portal.files import MAX_PATH_BYTES
from portal.text import storable
from portal.trees import Node

SETTLING_SECONDS = 2
MAX_DEPTH = 64
_WILDCARD = re.compile(r"[*?[]")
_DIGITS = re.compile("([0-9]+)")
_NOT_A_FILE = "it is a link, pipe or device, and only plain files are read"
_A_LINK = "it is a link, and links are not followed"


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    size: int
    modified: float
    """In seconds since 1970, by the clock of the machine that wrote it."""
    stamp: str
    """Differs whenever the content may differ. A folder's differs when a name in it comes or goes."""
    identity: str
    """Stays the same while the file is only appended to."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def modified_at(self) -> datetime:
        return datetime.fromtimestamp(min(max(self.modified, 0), 2**33), UTC)


class Folder(ABC):
    """Paths are relative, with "/" between names. No link is followed, and nothing can be written."""

    @abstractmethod
    def children(self, path: str = "") -> dict[str, bool]:
        """The names in a folder, each with whether it is a folder. Empty if there is no such folder."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None: ...

    @abstractmethod
    def open(self, path: str) -> IO[bytes]:
        """A seekable stream. Raises OSError."""

    @abstractmethod
    def barrier(self, path: str) -> str:
        """Why what stands in a folder's place cannot be entered. Empty if it can, or if nothing is there."""

    def read(self, path: str) -> bytes:
        """A whole file, within the limit on one document."""
        with self.open(path) as file:
            size = file.seek(0, os.SEEK_END)
            limits.DOCUMENT_BYTES.check(size, "The file")
            file.seek(0)
            return file.read(size)

    def glob(self, pattern: str) -> list[Entry]:
        """What matches, with numbers in order ("2" before "10").

        `*` stays within one name and a final `**` is every file below. A final wildcard matches no folder.
        """
        paths = sorted(self.matches(pattern), key=natural_order) if _WILDCARD.search(pattern) else [pattern]
        return [entry for path in paths if (entry := self.stat(path))]

    def matches(self, pattern: str, below: str = "") -> Iterator[str]:
        head, _, rest = pattern.partition("/")
        if not _WILDCARD.search(head):
            yield from self.matches(rest, join(below, head)) if rest else [join(below, head)]
            return
        for name, is_folder in self.children(below).items():
            if not fnmatchcase(name, head) or name.startswith("._"):  # macOS adds a "._" twin to each file
                continue
            if not is_folder and not rest:
                yield join(below, name)
            elif is_folder and (rest or head == "**") and below.count("/") < MAX_DEPTH:
                yield from self.matches(rest or head, join(below, name))

    def barriers(self, pattern: str, below: str = "") -> Iterator[tuple[str, str]]:
        """The folders that may hide matches from `glob`, each with the cause."""
        head, _, rest = pattern.partition("/")
        if not rest and head != "**":
            return
        names = [head]
        if _WILDCARD.search(head):
            found = self.children(below).items()
            names = [name for name, is_folder in found if fnmatchcase(name, head) and (is_folder or rest)]
        for path in (join(below, name) for name in names):
            if cause := self.barrier(path):
                yield path, cause
            elif below.count("/") < MAX_DEPTH:
                yield from self.barriers(rest or head, path)

    def below(self, path: str) -> "Folder":
        return _Subfolder(self, path) if path else self


def natural_order(path: str) -> list[str]:
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(_DIGITS.split(path))]


class _Subfolder(Folder):
    def __init__(self, parent: Folder, path: str) -> None:
        self._parent, self._prefix = parent, f"{path}/"

    def children(self, path: str = "") -> dict[str, bool]:
        return self._parent.children((self._prefix + path).rstrip("/"))

    def stat(self, path: str) -> Entry | None:
        found = self._parent.stat((self._prefix + path).rstrip("/"))
        return found and Entry(path, found.size, found.modified, found.stamp, found.identity)

    def open(self, path: str) -> IO[bytes]:
        return self._parent.open(self._prefix + path)

    def barrier(self, path: str) -> str:
        return self._parent.barrier(self._prefix + path)


class DiskFolder(Folder):
    def __init__(self, root: Path) -> None:
        self._root = os.fspath(root)
        self._trail: list[tuple[str, int]] = []  # the folders from the root down, each with a descriptor
        self._keeps_trail = False

    @contextmanager
    def scanning(self) -> Iterator["DiskFolder"]:
        """Quicker for many looks in a row. A folder that is replaced meanwhile may be seen as it was."""
        self._keeps_trail = True
        try:
            yield self
        finally:
            self._keeps_trail = False
            self._leave()

    def _enter(self, path: str) -> int:
        """Descends one name at a time, so that a folder swapped for a link meanwhile leads nowhere."""
        trail, prefix = self._trail, f"{path}/" if path else ""
        while trail and not prefix.startswith(trail[-1][0]):
            os.close(trail.pop()[1])
        if not trail:
            trail.append(("", os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)))
        for name in prefix[len(trail[-1][0]) :].split("/")[:-1]:
            outer, descriptor = trail[-1]
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            trail.append((f"{outer}{name}/", os.open(_inward(name), flags, dir_fd=descriptor)))
        return trail[-1][1]

    def _leave(self) -> None:
        while self._trail and not self._keeps_trail:
            os.close(self._trail.pop()[1])

    def children(self, path: str = "") -> dict[str, bool]:
        try:
            with os.scandir(self._enter(path)) as found:
                return {entry.name: entry.is_dir(follow_symlinks=False) for entry in found}
        except OSError:
            return {}
        finally:
            self._leave()

    def stat(self, path: str) -> Entry | None:
        parent, _, name = path.rpartition("/")
        try:
            found = os.stat(_inward(name or "."), dir_fd=self._enter(parent), follow_symlinks=False)
        except OSError:
            return None
        finally:
            self._leave()
        # File times are coarse: a second write may leave the same one. So a fresh stamp changes once more.
        fresh = abs(time.time() - found.st_mtime) < SETTLING_SECONDS
        stamp = f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}{'?' * fresh}"
        return Entry(path, found.st_size, found.st_mtime, stamp, str(found.st_ino))

    def open(self, path: str) -> IO[bytes]:
        parent, _, name = path.rpartition("/")
        try:
            folder = self._enter(parent)
            if not stat.S_ISREG(os.stat(_inward(name), dir_fd=folder, follow_symlinks=False).st_mode):
                raise OSError(errno.EINVAL, _NOT_A_FILE)
            return os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")
        finally:
            self._leave()

    def barrier(self, path: str) -> str:
        parent, _, name = path.rpartition("/")
        try:
            mode = os.stat(_inward(name or "."), dir_fd=self._enter(parent), follow_symlinks=False).st_mode
            if stat.S_ISDIR(mode):
                os.stat(".", dir_fd=self._enter(path))  # opening it takes one permission, and this the other
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except OSError as error:
            return str(error.strerror)
        finally:
            self._leave()
        return _A_LINK if stat.S_ISLNK(mode) else ""


def _inward(name: str) -> str:
    if name == ".." or "\0" in name:
        raise missing()
    return name


def missing() -> OSError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))


class ArchiveFolder(Folder):
    """A tree from `portal.archives.archive_tree`, read in place. Give the archive's digest if it is known."""

    def __init__(self, tree: Node, digest: str = "") -> None:
        self._tree, self._tag = tree, digest[:16] or uuid.uuid4().hex

    def _find(self, path: str) -> Node | None:
        node: Node | None = self._tree
        for name in filter(None, path.split("/")):
            node = node and node.children.get(name)
        return node

    def children(self, path: str = "") -> dict[str, bool]:
        node = self._find(path)
        return {name: child.is_folder for name, child in node.children.items()} if node else {}

    def stat(self, path: str) -> Entry | None:
        if not (node := self._find(path)):
            return None
        size, modified = (node.file.size, node.file.modified) if node.file else (0, 0)
        return Entry(path, size, modified, self._tag, self._tag)

    def open(self, path: str) -> IO[bytes]:
        if not (node := self._find(path)):
            raise missing()
        if not node.file:
            raise OSError(errno.EINVAL, _NOT_A_FILE)
        try:
            return node.file.open()
        except InvalidArgumentError as error:
            raise OSError(errno.EIO, str(error)) from None

    def barrier(self, path: str) -> str:
        return _A_LINK if (node := self._find(path)) and node.link is not None else ""


def sendable(path: str) -> bool:
    """Whether a path can be stored as it is, and stays below its folder."""
    plain = storable(path) == path and {"", ".", ".."}.isdisjoint(path.split("/"))
    return plain and len(path.encode()) <= MAX_PATH_BYTES
