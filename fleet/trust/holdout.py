"""Which of an experiment's files belong to its hold-out. Free of Django: the command line needs it too."""

import posixpath
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def is_withheld(path: str, holdout: str | None) -> bool:
    """Everything in the folder of the hold-out's entry is."""
    return path.startswith(f"{posixpath.dirname(holdout)}/") if holdout else False


def withhold(files: Mapping[str, T], holdout: str | None) -> dict[str, T]:
    return {path: file for path, file in files.items() if not is_withheld(path, holdout)}
