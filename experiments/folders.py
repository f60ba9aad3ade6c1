"""Finds the experiment in what a user hands over, and leaves out what does not belong to it."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from experiments.foreign import layout
from portal import archives, trees
from portal.errors import InvalidArgumentError
from portal.files import Incoming, path_parts, printable
from portal.limits import FOLDER_BYTES, FOLDER_FILES
from portal.trees import Node

CONFIG_NAME = "config.yaml"
LIMITS = trees.Limits(size=FOLDER_BYTES, files=FOLDER_FILES)

_LEFT_OUT_NAMES = {
    *(".git", ".venv", ".tox", ".nox", ".env", ".envrc"),
    *("__pycache__", ".cache", ".hypothesis", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache"),
    *(".ruff_cache", "__macosx", ".ds_store", "icon\r", "thumbs.db", "desktop.ini", "openevolve_output"),
}
_LEFT_OUT_FILES = re.compile(r"\._.*|\.env\..*|.*\.env", re.DOTALL)
_LEFT_OUT_MARKS = ("pyvenv.cfg", "conda-meta", "evolution_run.log")  # the last: ShinkaEvolve's results


class NoConfigError(InvalidArgumentError):
    pass


class SeveralConfigsError(InvalidArgumentError):
    """`details["choices"]` holds the paths, each of which can be given as `config`."""


@dataclass(frozen=True)
class Folder:
    """Paths are relative to the experiment's own folder, so what lay outside it starts with `../`."""

    files: dict[str, Incoming]
    config_path: str
    """Empty for another tool's task that has no config."""
    left_out: list[str]

    @classmethod
    def from_directory(cls, path: Path, config: str | None = None) -> Self:
        return cls._from_tree(trees.directory_tree(path), config)

    @classmethod
    @contextmanager
    def from_archive(
        cls, file: IO[bytes], config: str | None = None, beside: Collection[Incoming] = ()
    ) -> Iterator[Self]:
        with archives.archive_tree(file, LIMITS) as root:
            if beside:
                root = trees.files_tree([*trees.list_files(root, LIMITS).files, *beside], LIMITS)
            yield cls._from_tree(root, config)

    @classmethod
    def from_files(cls, files: Iterable[Incoming], config: str | None = None) -> Self:
        return cls._from_tree(trees.files_tree(files, LIMITS), config)

    @classmethod
    def _from_tree(cls, root: Node, config: str | None) -> Self:
        found = _chosen_config(root, config) if config else _only_config(root)
        home = found if found.is_folder else _home_of(found, root)
        steps = itertools.takewhile(lambda node: node is not home, found.lineage())
        config_path = "/".join(reversed([node.name for node in steps]))
        listing = trees.list_files(home, LIMITS, _is_left_out)
        files = {file.path: file for file in listing.files}
        if config_path and config_path not in files:
            raise InvalidArgumentError(f"'{found.name}' is a link to a folder or to a file that is left out.")
        outside = [
            "../" * height + printable(name) + "/" * sibling.is_folder
            for height, folder in enumerate(home.lineage(), 1)
            for name, sibling in sorted((folder.parent or root).children.items())
            if sibling is not folder
        ]
        return cls(files, config_path, listing.left_out + outside)


def default_name(filename: str) -> str:
    """What to call the experiment in a folder or archive of this name."""
    return re.sub(r"(?i)(?<=.)\.(zip|tgz|tar|tar\.gz)$", "", printable(filename))[:120]


def _is_left_out(node: Node) -> bool:
    name = node.name.lower()
    if name in _LEFT_OUT_NAMES:
        return True
    if node.on_disk:  # asked of the disk, so that the environment is not even listed
        return any(os.path.lexists(node.on_disk / mark) for mark in _LEFT_OUT_MARKS)
    if node.is_folder:
        return any(mark in node.children for mark in _LEFT_OUT_MARKS)
    return bool(_LEFT_OUT_FILES.fullmatch(name))


def _home_of(config: Node, root: Node) -> Node:
    """The config's folder, unless that holds only configs and lies in another tool's task."""
    folder = config.parent or root
    holds_code = any(name.endswith(".py") or node.is_folder for name, node in folder.children.items())
    if folder.parent and not holds_code and layout.is_task(folder.parent.children):
        return folder.parent
    return folder


def _only_config(root: Node) -> Node:
    """The config, or else the folder of a task that has none."""
    kept = {path: node for path, node in trees.walk(root, LIMITS, _is_left_out, follow=False) if node}
    choices = sorted(path for path, node in kept.items() if node.name == CONFIG_NAME)
    kind = f"files named {CONFIG_NAME}"
    if not choices and (task := _only_task(root, kept)):
        beside = {node.name: path for path, node in kept.items() if node.parent is task}
        if not (choices := [beside[name] for name in layout.configs(beside)]):
            return task
        kind = "configs"
    if len(choices) == 1:
        return kept[choices[0]]
    if choices:
        raise SeveralConfigsError(
            f"There are {len(choices)} {kind}: {_some(choices)}. Choose one (--config).",
            choices=[printable(choice) for choice in choices],
        )
    similar = sorted(path for path, node in kept.items() if re.match(r"(?i)config.*\.ya?ml", node.name))
    hint = f" To use {_some(similar)}, rename it or choose it (--config)." if similar else ""
    raise NoConfigError(
        f"The folder holds no {CONFIG_NAME}.{hint} To start from the template, run `skerry init FOLDER`."
    )


def _only_task(root: Node, kept: dict[str, Node]) -> Node | None:
    """The outermost folder that is laid out as a task of OpenEvolve's or ShinkaEvolve's."""
    folders = {path.rpartition("/")[0]: node.parent or root for path, node in kept.items()}
    tasks = {path: folder for path, folder in folders.items() if layout.is_task(folder.children)}
    depths = {path: len(path_parts(path)) for path in tasks}
    least = min(depths.values(), default=0)
    outermost = sorted(path for path in tasks if depths[path] == least)
    if len(outermost) > 1:
        raise NoConfigError(f"The folder holds several tasks: {_some(outermost)}. Hand over one of them.")
    return tasks[outermost[0]] if outermost else None


def _chosen_config(root: Node, config: str) -> Node:
    parts = path_parts(config)
    folders = [root]
    while len(folders) == 1:  # look inside each wrapping folder in turn
        if found := _look_up(folders[0], parts):
            return found
        folders = [node for node in folders[0].children.values() if node.is_folder and not _is_left_out(node)]
    if parts[:1] == [root.name] and (found := _look_up(root, parts[1:])):
        return found
    raise InvalidArgumentError(f"The chosen config '{printable(config)}' is not a file in the folder.")


def _look_up(node: Node, parts: list[str]) -> Node | None:
    for name in parts:
        if name not in node.children or _is_left_out(node := node.children[name]):
            return None
    return None if node.is_folder else node


def _some(paths: list[str]) -> str:
    return ", ".join(map(printable, paths[:10])) + (", ..." if paths[10:] else "")
