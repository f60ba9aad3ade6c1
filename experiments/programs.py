"""What `skerry evaluate --program` was given, by the paths that its files have in the experiment."""

import posixpath
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from zipfile import is_zipfile

from experiments.config import read_text
from experiments.folders import LIMITS
from portal import archives, trees
from portal.errors import InvalidArgumentError
from portal.files import Incoming, text_at


def read_program(given: Path, evolved: Sequence[str]) -> dict[str, str]:
    """One file, or a folder or zip such as a download of results. `evolved` starts with the main file."""
    if not (given.is_dir() or is_zipfile(given)):
        if not (text := text_at(given)):
            raise InvalidArgumentError(f"{given} is empty.")
        namesakes = [path for path in evolved if posixpath.basename(path) == given.name]
        exact = [path for path in namesakes if given.absolute().as_posix().endswith(f"/{path}")]
        return {max(exact, key=len) if exact else (namesakes or evolved)[0]: text}

    with ExitStack() as stack:
        if given.is_dir():
            root = trees.directory_tree(given)
        else:
            root = stack.enter_context(archives.archive_tree(stack.enter_context(given.open("rb")), LIMITS))
        while not (found := {path: file for path in evolved if (file := _file_at(root, path))}):
            inner = [node for node in root.children.values() if node.is_folder and node.name != "__MACOSX"]
            if len(inner) != 1:
                raise InvalidArgumentError(f"{given} must hold one program, with {', '.join(evolved)}.")
            [root] = inner
        return {path: read_text(found, path) for path in found}


def _file_at(node: trees.Node, path: str) -> Incoming | None:
    for name in path.split("/"):
        if name not in node.children:
            return None
        node = node.children[name]
    return node.file
