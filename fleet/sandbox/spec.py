"""What to evaluate with, and within which bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from portal.limits import MB


@dataclass(frozen=True)
class Limits:
    seconds: float = 300
    memory_mb: int = 4096
    processes: int = 64
    file_mb: int = 1024
    output_bytes: int = MB


@dataclass(frozen=True)
class Grants:
    network: bool = False
    gpu: bool = False
    read_paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contract:
    """How the evaluator is asked, and how its answer is read. It is stored, so new fields need defaults."""

    style: Literal["skerry", "openevolve", "shinka"] = "skerry"
    most_stages: int = 0
    thresholds: Sequence[float] = ()
    evolved: Sequence[str] = ()  # where there are several files, their paths in the folder
    feedback: bool = True  # whether artifacts and text_feedback are meant for the model
    not_averaged: Sequence[str] = ()  # OpenEvolve's feature dimensions
    arguments: Sequence[str] = ()  # for the end of ShinkaEvolve's command line
    packages: Sequence[str] = ()  # needed beside those in requirements.txt


@dataclass(frozen=True)
class Spec:
    folder: Path  # a pristine copy of the experiment, which the caller keeps unchanged
    evaluator: str  # relative to the folder
    python: Path
    limits: Limits
    grants: Grants
    confined: bool = True
    takes: Literal["path", "text"] = "path"
    hidden: tuple[Path, ...] = ()  # unreadable even under a system path or a granted one
    contract: Contract = Contract()
