"""Put a slot's writable folders back as they were once the evaluator had been imported.

Paths are relative to the slot, which is the supervisor's working directory. No evaluation is running
meanwhile, but the warm process is, and it can put a link in any file's place. So the supervisor does all this
in a thread that Landlock keeps to the slot, and modes and times, which Landlock ignores, go through `inside`.
"""

import contextlib
import functools
import os
import shutil
import stat
import struct
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleet.sandbox import linux
from fleet.sandbox.plan import WRITABLE

IMPORTED = "imported"  # the folder with copies of what the import wrote

_IN_CHANGES = 0x3CE  # modify, attrib, close_write (which covers mmap), moved_from, moved_to, create, delete
_IN_OVERFLOW, _IN_IGNORED = 0x4000, 0x8000
_CANDIDATE = Path("candidate")
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_EVENT = struct.Struct("iIII")

Signature = tuple[int, ...]


class Workspace:
    def __init__(self, pristine: Path, *, watch: bool) -> None:
        """Without `watch`, or once the kernel runs out of watches, each restore looks at every file."""
        shutil.copytree(pristine, "work", symlinks=True, dirs_exist_ok=True)
        for path, found in _walk(Path("work")):  # the pristine copy may be kept read-only
            needed = stat.S_IRWXU if stat.S_ISDIR(found.st_mode) else stat.S_IWUSR
            if found.st_mode & needed != needed:
                path.chmod(found.st_mode | needed)
        Path(IMPORTED).mkdir()
        self._known = {path: _signature(found) for path, found in _walk(Path("work"))}
        self._sources = {path: pristine / path.relative_to("work") for path in self._known}
        self._children: dict[Path, set[Path]] = {}
        self._held: set[int] = set()
        self._watched: dict[int, Path] = {}
        self._events: int | None = None
        if watch and sys.platform == "linux":
            with contextlib.suppress(OSError):
                self._events = linux.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def remember(self, held: set[int]) -> None:
        """Take the present state, with whatever the import wrote, as the one to come back to.

        `held` has the inodes that the import left open: if one is replaced, `restore` fails.
        """
        self._held = held
        copied, self._known = self._known, {}
        for path, found in [entry for name in WRITABLE for entry in _walk(Path(name))]:
            if stat.S_ISDIR(found.st_mode):
                self._watch(path)
            elif copied.get(path) != _signature(found):
                self._sources[path] = Path(IMPORTED, str(len(self._known)))
                if stat.S_ISREG(found.st_mode):
                    with inside(Path(), path) as file:
                        # Backdated, so that a write within the same clock tick still shows.
                        os.utime(file, (found.st_atime, found.st_mtime - 1))
                if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
                    _copy(path, self._sources[path])
            self._known[path] = _signature(path.lstat())
            self._children.setdefault(path.parent, set()).add(path)
        self._changed()

    def place(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            path = _entry(_CANDIDATE, name)
            if "/" in name:
                path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(text.encode(errors="replace"))

    def restore(self, *, thoroughly: bool) -> None:
        """`thoroughly` is for hard links: a write through one is not reported under the other name."""
        changed = self._changed()
        if changed is None or thoroughly:
            for name in WRITABLE:
                self._restore(Path(name), deep=True)
        else:
            for path in sorted(changed):
                self._restore(path, deep=False)
        self._changed()  # those were our own

    def _restore(self, path: Path, *, deep: bool) -> None:
        known = self._known.get(path)
        try:
            found = _signature(path.lstat())
        except FileNotFoundError:
            found = None
        if known is None:
            return remove(path, Path()) if found and stat.S_ISDIR(found[0]) else path.unlink(missing_ok=True)
        if not stat.S_ISDIR(known[0]):
            if found != known:
                # The same file is rewritten in place, since the import may have left it open.
                if not (found and found[:2] == known[:2] and stat.S_ISREG(found[0])):
                    if known[1] in self._held:
                        raise OSError(f"{path} was replaced while the evaluator had it open.")
                    remove(path, Path())
                _copy(self._sources[path], path)
        else:
            if not (found and stat.S_ISDIR(found[0])):
                remove(path, Path())
                path.mkdir()
            with inside(Path(), path) as folder:
                folder.chmod(stat.S_IMODE(known[0]))
            # A folder that was replaced has lost its watch, even if it got the same inode number.
            if self._watch(path) or found != known or deep:
                for child in self._children.get(path, set()).union(path.iterdir()):
                    self._restore(child, deep=True)
        self._known[path] = _signature(path.lstat())
        return None

    def _watch(self, folder: Path) -> bool:
        """True unless the folder was being watched already."""
        if self._events is None:
            return True
        try:
            watch = linux.call("inotify_add_watch", self._events, bytes(folder), _IN_CHANGES)
        except OSError:
            os.close(self._events)
            self._events = None
            return True
        is_new = self._watched.get(watch) != folder
        self._watched[watch] = folder
        return is_new

    def _changed(self) -> set[Path] | None:
        """The entries touched since the last call, or None if they are not known."""
        if self._events is None:
            return None
        data = bytearray()
        with contextlib.suppress(BlockingIOError):
            while True:
                data += os.read(self._events, 1 << 16)
        names, offset, reliable = set(), 0, True
        while offset < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            name = bytes(data[offset - length : offset]).rstrip(b"\0")
            if mask & _IN_IGNORED:
                self._watched.pop(watch, None)
            if mask & (_IN_OVERFLOW | _IN_IGNORED):
                reliable = False
            elif watch in self._watched:
                names.add((self._watched[watch], name))
        changed = {_entry(folder, os.fsdecode(name)) for folder, name in names}
        # When a folder has moved, its watch reports under the old name, which may now be a link.
        if not reliable or any(stat.S_ISDIR(self._known.get(path, (0,))[0]) for path in changed):
            return None
        return changed


@functools.lru_cache(maxsize=256)
def _entry(folder: Path, name: str) -> Path:
    """The same few come up for each candidate, and making one costs more than the system call it is for."""
    return folder / name


def remove(path: Path, within: Path | None = None) -> None:
    """Remove anything, however deep and whatever its modes, without following links."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    with inside(within or path, path) as top:
        top.chmod(stat.S_IRWXU)
        folder = os.open(top, _FOLDER)
    trail: list[tuple[os.stat_result, str, list[str]]] = []
    try:  # with one descriptor and no path, since either could run out
        subfolders = _unlink_files(folder)
        while subfolders or trail:
            if subfolders:
                trail.append((os.fstat(folder), name := subfolders.pop(), subfolders))
                _unlock(folder, name)
                folder = _step(folder, name)
                subfolders = _unlink_files(folder)
            else:
                above, name, subfolders = trail.pop()
                folder = _step(folder, "..")
                if not os.path.samestat(above, os.fstat(folder)):
                    raise OSError(f"Part of {path} was moved while it was being removed.")
                os.rmdir(name, dir_fd=folder)
    finally:
        os.close(folder)
    path.rmdir()


def _unlink_files(folder: int) -> list[str]:
    """Returns the folders, which are left."""
    with os.scandir(folder) as entries:
        found = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name in (name for name, is_folder in found.items() if not is_folder):
        os.unlink(name, dir_fd=folder)
    return [name for name, is_folder in found.items() if is_folder]


def _unlock(folder: int, name: str) -> None:
    if sys.platform != "linux":
        os.chmod(name, stat.S_IRWXU, dir_fd=folder)
        return
    with linux.pinned(Path(f"/proc/self/fd/{folder}", name), _FOLDER | os.O_NOFOLLOW) as pin:
        pin.chmod(stat.S_IRWXU)


def _step(folder: int, name: str) -> int:
    further = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    os.close(folder)
    return further


@contextlib.contextmanager
def inside(folder: Path, path: Path) -> Iterator[Path]:
    """A name that stays with the file at `path`, provided that it really is in the folder."""
    if sys.platform != "linux":  # where evaluators are not confined in any case
        yield path
        return
    with linux.pinned(folder) as top, linux.pinned(path) as pin:
        if not pin.readlink().is_relative_to(top.readlink()):
            raise PermissionError(f"{path} leads out of the slot.")
        yield pin


def _copy(source: Path, target: Path) -> None:
    found = source.lstat()
    shutil.copyfile(source, target, follow_symlinks=False)
    if not stat.S_ISLNK(found.st_mode):
        with inside(Path(), target) as file:
            os.utime(file, ns=(found.st_atime_ns, found.st_mtime_ns))
            file.chmod(stat.S_IMODE(found.st_mode) | stat.S_IWUSR)


def _walk(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    found = path.lstat()
    yield path, found
    if stat.S_ISDIR(found.st_mode):
        for child in path.iterdir():
            yield from _walk(child)


def _signature(found: os.stat_result) -> Signature:
    if stat.S_ISDIR(found.st_mode):
        return found.st_mode, found.st_ino
    return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
