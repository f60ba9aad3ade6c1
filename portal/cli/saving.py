"""Downloads go to --output and replace no file."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import click

from portal.files import safe_path

output_option = click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    help="The folder to save in.",
)


def save_new(folder: Path, name: str, chunks: Iterable[bytes]) -> Path:
    wanted = folder / safe_path(name)
    wanted.parent.mkdir(parents=True, exist_ok=True)
    names = itertools.chain([wanted], (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2)))
    path = next(path for path in names if not path.exists())
    with path.open("xb") as file:
        try:
            file.writelines(chunks)
        except BaseException:
            path.unlink()  # half a table would pass for the whole
            raise
    return path


def new_folder(parent: Path, name: str) -> Path:
    names = itertools.chain([safe_path(name)], (f"{safe_path(name)}-{n}" for n in itertools.count(2)))
    folder = next(parent / each for each in names if not (parent / each).exists())
    folder.mkdir(parents=True)
    return folder
