"""How runs are recognised and watched. Free of Django: `skerry ingest` gets the layouts from the portal."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import join

from portal import limits
from portal.files import printable
from runs.ingest.folders import MAX_DEPTH, DiskFolder, Entry, Folder, natural_order, sendable

_NEVER_RUNS = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX", "lost+found"}


@dataclass(frozen=True)
class Layout:
    """The files of a format, as patterns for `Folder.glob`."""

    markers: Sequence[str]
    """A folder is a run if any of these exists in it."""
    files: Sequence[str]
    """All that the reader opens. `skerry ingest` sends nothing else, and looks at them in this order."""
    watch: Sequence[str] = ()
    """The run is read again when one of these changes; by default, any of `files`.

    They are looked at every second. In place of many files that are never rewritten, name their folder.
    """
    skip: Sequence[str] = ()
    """Subfolders that hold no other run, besides those in `files`. They are never entered."""

    def marks(self, folder: Folder, names: Mapping[str, bool]) -> bool:
        return any(
            folder.stat(path)
            for marker in self.markers
            if (first := marker.partition("/")[0]) in names or "*" in first
            for path in folder.matches(marker)
        )

    def owns(self, subfolder: str) -> bool:
        folders = [pattern.partition("/")[0] for pattern in self.files if "/" in pattern]
        return any(fnmatchcase(subfolder, pattern) for pattern in (*self.skip, *folders))

    def token(self, folder: Folder) -> str:
        """Differs when the run may have changed."""
        watched = [entry for pattern in self.watch or self.files for entry in folder.glob(pattern)]
        stamps = repr([(entry.path, entry.stamp) for entry in watched])
        return hashlib.blake2b(stamps.encode(), digest_size=16).hexdigest()

    def listing(self, folder: Folder) -> list[Entry]:
        """The run's files, if they are within the limits on an imported run."""
        found = {entry.path: entry for pattern in self.files for entry in folder.glob(pattern)}
        check_size(len(found), sum(entry.size for entry in found.values()))
        return list(found.values())

    def barriers(self, folder: Folder) -> dict[str, str]:
        """The run's subfolders that cannot be entered, each with the cause."""
        return dict(found for pattern in self.files for found in folder.barriers(pattern))


def check_size(files: int, size: int, what: str = "run") -> None:
    limits.IMPORT_FILES.check(files, f"The number of files in the {what}")
    limits.IMPORT_BYTES.check(size, f"The {what}")


def find_runs(
    root: Folder,
    layouts: Mapping[str, Layout],
    shut: Callable[[str, str], None] | None = None,
    path: str = "",
) -> Iterator[tuple[str, str]]:
    """The path and format of each run at any depth, even inside another. The root's own path is "".

    `shut` is told the path of each folder that cannot be entered, and the cause.
    """
    names, folder = root.children(path), root.below(path)
    found = next((name for name, layout in layouts.items() if layout.marks(folder, names)), None)
    if found:
        yield path, found
    elif shut and not names and (cause := root.barrier(path)):
        shut(path, cause)
    if path.count("/") < MAX_DEPTH:
        for name in sorted((name for name, is_folder in names.items() if is_folder), key=natural_order):
            if name not in _NEVER_RUNS and not (found and layouts[found].owns(name)):
                yield from find_runs(root, layouts, shut, join(path, name))


def survey(root: DiskFolder, layouts: Mapping[str, Layout]) -> tuple[dict[str, str], list[str]]:
    """The format of each run by its path, and a sentence on each folder that is left out."""
    left_out: dict[str, str] = {}
    with root.scanning():
        found = dict(find_runs(root, layouts, left_out.__setitem__))
    left_out |= {path: "its path is too long or not UTF-8" for path in found if path and not sendable(path)}
    return (
        {path: name for path, name in found.items() if path not in left_out},
        [f"The folder '{printable(path or '.')}' is left out: {cause}." for path, cause in left_out.items()],
    )


def no_runs_in(place: str, labels: Sequence[str]) -> str:
    return f"No run was found in {place}. The formats are: {', '.join(labels)}. Links are not followed."
