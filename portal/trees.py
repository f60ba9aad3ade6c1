"""A directory, an archive or a browser's upload as one kind of tree, and the files listed from it."""

import os
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from portal.errors import InvalidArgumentError
from portal.files import MAX_PATH_BYTES, Incoming, path_parts, printable, safe_path
from portal.limits import MB, Limit

SPECIAL = "is a device, pipe or socket, not a file"
_MAX_LINK_STEPS = 500


@dataclass(frozen=True)
class Limits:
    """What a listing may hold. What it leaves out is free, as long as it is no burden to look through."""

    size: Limit
    files: Limit

    def check_entries(self, count: int, packed_bytes: int = 0) -> None:
        """Each entry is held in memory, so no archive, however large, may have over a million to spare."""
        files = self.files.value
        if count > min(max(5 * files, 100_000) + packed_bytes // 1000, files + 1_000_000):
            self.files.check(count, "The number of files and folders")

    def check_unpacked(self, size: int, packed_bytes: int) -> None:
        if size > max(self.size.value, self.size.default) + 10 * packed_bytes + 64 * MB:
            self.size.check(size, "The unpacked archive")


@dataclass(eq=False)
class Node:
    """A file, a link, something unusable or, failing those, a folder."""

    name: str = ""
    parent: "Node | None" = field(default=None, repr=False)
    file: Incoming | None = None
    link: str | None = None
    problem: str | None = None
    on_disk: Path | None = None

    @property
    def is_folder(self) -> bool:
        return self.file is None and self.link is None and self.problem is None

    @cached_property
    def children(self) -> dict[str, "Node"]:
        return _read_directory(self.on_disk, self) if self.on_disk else {}

    def lineage(self) -> Iterator["Node"]:
        """This node and the folders around it, short of the root."""
        node = self
        while node.parent:
            yield node
            node = node.parent


@dataclass(frozen=True)
class Listing:
    files: list[Incoming]
    left_out: list[str]


def walk(
    top: Node, limits: Limits, leave_out: Callable[[Node], bool], *, follow: bool
) -> Iterator[tuple[str, Node | None]]:
    """Each path below a folder with its node, or None if left out. A left-out folder's path ends in "/"."""
    pending = [("", top, frozenset([top]))]
    seen = 0
    while pending:
        prefix, folder, around = pending.pop()
        for name, node in sorted(folder.children.items()):
            path, seen = prefix + name, seen + 1
            if follow or folder.on_disk:  # otherwise the archive's own size has been checked
                limits.check_entries(seen)
            unwanted = leave_out(node)
            if follow and node.link is not None and not unwanted:
                node = _follow(node, path, top)
                unwanted = any(map(leave_out, node.lineage()))
            if unwanted:
                yield printable(path) + "/" * node.is_folder, None
            elif node in around:
                raise refusal(path, "is a link that leads round in a loop")
            elif len(path) > 2 * MAX_PATH_BYTES:
                raise refusal(path, "is too long a path")
            elif node.is_folder:
                pending.append((f"{path}/", node, around | {node}))
            else:
                yield path, node


def list_files(folder: Node, limits: Limits, leave_out: Callable[[Node], bool] = lambda _: False) -> Listing:
    """The files below a folder, sorted by path, with links replaced by what they lead to."""
    files, left_out, size = [], [], 0
    for path, node in walk(folder, limits, leave_out, follow=True):
        if node is None:
            left_out.append(path)
            continue
        if node.file is None:
            raise refusal(path, str(node.problem))
        files.append(replace(node.file, path=safe_path(path)))
        size += node.file.size
        limits.files.check(len(files), "The number of files")
        limits.size.check(size, f"With '{path}', the folder")
    return Listing(sorted(files, key=lambda file: file.path), sorted(left_out))


def directory_tree(path: Path) -> Node:
    """Read lazily, so that what is left out is never descended into."""
    if not path.is_dir():
        raise refusal(str(path), "is not a folder" if path.exists() else "does not exist")
    return Node(path.resolve().name, on_disk=path.resolve())


def files_tree(files: Iterable[Incoming], limits: Limits) -> Node:
    entries = [(file.path, Node(file=file)) for file in files]
    return build(entries, limits, packed_bytes=1000 * len(entries))


def refusal(path: str, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"'{printable(path)}' {problem}.")


def _follow(link: Node, path: str, top: Node) -> Node:
    node, steps = link, list[str]()
    for _ in range(_MAX_LINK_STEPS):
        if node.link is not None and node.parent:
            target = unicodedata.normalize("NFC", node.link)
            if target.startswith("/"):
                break
            node, steps = node.parent, steps + target.split("/")[::-1]
        if not steps:
            if top.parent and top not in node.lineage():
                break
            return node
        step = steps.pop()
        if step == "..":
            if not node.parent:
                break
            node = node.parent
        elif step in node.children:
            node = node.children[step]
        elif step not in ("", "."):
            raise refusal(path, f"is a link to '{printable(str(link.link))}', which does not exist")
    else:
        raise refusal(path, "is a link that leads round in a loop")
    raise refusal(path, f"is a link to '{printable(str(link.link))}', which is outside the folder")


def build(entries: Iterable[tuple[str, Node]], limits: Limits, packed_bytes: int) -> Node:
    root, count = Node(), 0
    for path, entry in entries:
        node, new = root, 0
        parts = path_parts(path)
        for depth, name in enumerate(parts, 1):
            if not node.is_folder:
                raise refusal("/".join(parts[: depth - 1]), "is both a file and a folder")
            if name not in node.children:
                child = entry if depth == len(parts) else Node()
                child.name, child.parent = name, node
                node.children[name], new = child, new + 1
            node = node.children[name]
        if node.is_folder != entry.is_folder:
            raise refusal(path, "is both a file and a folder")
        if node is not entry and not entry.is_folder:
            raise refusal(path, "occurs twice")
        count += max(new, 1) + (len(path) + len(entry.link or "")) // 500
        limits.check_entries(count, packed_bytes)
    return root


def _read_directory(directory: Path, parent: Node) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    with _on_disk(directory):
        for path in directory.iterdir():
            node, status = Node(unicodedata.normalize("NFC", path.name), parent), path.lstat()
            if node.name in nodes:
                node.problem = "occurs twice, in two Unicode spellings"
            elif "\\" in node.name:
                node.problem = "has a backslash in its name"
            elif stat.S_ISLNK(status.st_mode):
                node.link = os.path.relpath(os.path.realpath(path), directory)
            elif stat.S_ISDIR(status.st_mode):
                node.on_disk = path
            elif stat.S_ISREG(status.st_mode):
                node.file = incoming(node.name, status.st_size, status.st_mode, partial(_open_on_disk, path))
            else:
                node.problem = SPECIAL
            nodes[node.name] = node
    return nodes


def incoming(name: str, size: int, mode: int, opener: Callable[[], IO[bytes]], at: float = 0) -> Incoming:
    return Incoming(name, size, bool(mode & stat.S_IXUSR), opener, at)


def _open_on_disk(path: Path) -> IO[bytes]:
    with _on_disk(path):
        return path.open("rb")


@contextmanager
def _on_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal(str(error.filename or path), f"cannot be read: {error.strerror}") from None
