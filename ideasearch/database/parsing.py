"""The ideas and series in the files of a database/, from IdeaSearch 0.1.1 or 0.1.2, in either language."""

import io
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from django.utils import timezone
from pydantic import BaseModel, Field, TypeAdapter

from fleet.ledger import SEED
from ideasearch.diary import births
from ideasearch.recipe import FILENAME
from portal import limits
from runs.ingest.contract import FoundCandidate, FoundEvaluation, parse_json

DIARY = "log/diary.txt"
MODEL_SCORES = "data/model_scores.npz"

_MODEL = re.compile(r"由 (.{1,300}?)\(T=(-?[0-9]+(?:\.[0-9]+)?)\) (?=阅读|生成)")
_PARENT = re.compile(r"(?:阅读 |，|, |由 |from |和 |and )(.{1,255}?\.idea) ?\(")
_ORIGINS = {
    SEED: ("初始化时读入", "Read during initialization"),
    "mutation": ("突变而来", "Mutated from"),
    "crossover": ("交叉而来", "Crossed from"),
}
_ISLAND = re.compile("island([0-9]{1,6})")


class Entry(BaseModel):
    score: float | None = None
    info: str | None = None
    source: str | None = None
    level: int | None = Field(default=None, ge=0, lt=2**31)
    created_at: str | None = None

    @property
    def time(self) -> datetime | None:
        """The files name no zone, so it is taken to be the portal's."""
        for form in ("%y%m%d_%H%M%S", "%Y-%m-%d %H:%M:%S"):
            with suppress(ValueError):
                return timezone.make_aware(datetime.strptime(self.created_at or "", form))
        return None


Sheet = dict[str, Entry]
_SHEET = TypeAdapter(Sheet)


def is_sheet(path: str) -> bool:
    return PurePosixPath(path).match("score_sheet*.json")


def parse_sheet(data: bytes) -> Sheet:
    return _SHEET.validate_python(parse_json(data))


def parse_model_scores(data: bytes) -> dict[str, list[float]]:
    """The arrays are sized for the planned rounds, so failed ones leave zeros at the end."""
    import numpy as np

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.DOCUMENT_BYTES.check(sum(member.file_size for member in archive.infolist()), "The file")
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            names = [name for name in arrays.files if name != "interaction_num"]
            table = np.nan_to_num(np.array([arrays[name] for name in names], dtype=float))
        length = len(np.trim_zeros(table.any(axis=0), "b"))
        return {
            name: [float(score) for score in row[:length]] for name, row in zip(names, table, strict=True)
        }
    except (zipfile.BadZipFile, MemoryError, EOFError) as error:
        raise ValueError(f"This is not a NumPy archive: {error}") from None


def ideas_in(sheets: Mapping[str, Sheet], texts: Mapping[str, str], diary: str) -> list[FoundCandidate]:
    """A file's name is the idea's identity. Migration wipes islands, so only backup/ has them all."""
    backup = next((sheet for path, sheet in sheets.items() if _folder(path) == "backup"), {})
    others = {name: entry for sheet in sheets.values() for name, entry in sheet.items() if name not in backup}
    entries = backup | dict(
        sorted(others.items(), key=lambda item: (item[1].created_at or "", item[1].level or 0))
    )
    text_of, folders = {}, dict[str, list[str]]()
    for path, text in texts.items():
        text_of[name := PurePosixPath(path).name] = text
        folders.setdefault(name, []).append(_folder(path))
        entries.setdefault(name, Entry())

    # The diary never names an idea's file, but it tells of them in the order that backup/ lists them.
    written = [name for name, entry in backup.items() if _MODEL.match(entry.source or "")]
    told = births(diary)
    born = dict(zip(written, told, strict=True)) if len(told) == len(written) else {}
    found = [
        _idea(name, entry, text_of.get(name), folders.get(name, []), born.get(name))
        for name, entry in entries.items()
    ]

    first: dict[tuple[Any, ...], str] = {}
    for idea in found:
        if idea.score is not None:
            original = first.setdefault(
                (idea.files[FILENAME], idea.score, idea.evaluations[0].feedback), idea.key
            )
            idea.repeat_of = None if original == idea.key else original
    return found


def _idea(
    name: str, entry: Entry, text: str | None, folders: list[str], birth: tuple[int, int] | None
) -> FoundCandidate:
    source = entry.source or ""
    model = _MODEL.match(source)
    origins = (origin for origin, phrases in _ORIGINS.items() if any(phrase in source for phrase in phrases))
    origin = model[1] if model else next(origins, SEED if "initial_ideas" in folders else "unknown")
    islands = sorted(int(found[1]) for folder in folders if (found := _ISLAND.fullmatch(folder)))
    error = (
        "Its file is missing." if text is None else "It has no finite score." if entry.score is None else ""
    )
    facts = {
        "file": name,
        "final islands": islands,
        "cycle": birth and birth[1],
        "temperature": model and float(model[2]),
    }
    metrics = {key: value for key, value in facts.items() if value is not None}
    return FoundCandidate(
        key=name,
        files={} if text is None else {FILENAME: text},
        score=None if error else entry.score,
        error=error,
        origin=origin,
        parents=_PARENT.findall(source, model.end() if model else 0),
        island=birth[0] if birth else islands[0] if islands and origin != SEED else None,
        generation=entry.level,
        created_at=entry.time,
        evaluations=[FoundEvaluation(entry.score, not error, error, entry.info or "", metrics)],
    )


def _folder(path: str) -> str:
    return PurePosixPath(path).parent.name
