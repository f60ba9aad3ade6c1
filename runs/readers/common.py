"""What the readers of program searches share."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from pygments.lexers import find_lexer_class_by_name
from pygments.util import ClassNotFound

from portal import limits
from portal.text import shorten
from runs.ingest.contract import Reading, Status
from runs.models import Candidate, RunState

Count = Annotated[int, Field(ge=0, lt=2**31)]
Key = Annotated[str, Field(min_length=1, max_length=200)]
Text = Annotated[Any, BeforeValidator(lambda value: "" if value is None else str(value))]
Moment = Annotated[Any, AfterValidator(lambda seconds: moment(seconds))]


def moment(seconds: Any) -> datetime:
    if not (isinstance(seconds, int | float) and 0 <= seconds < 2**33):
        raise ValueError("this is not a time in seconds since 1970")
    return datetime.fromtimestamp(seconds, UTC)


def number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e308 else None


def kept(output: str) -> str:
    return shorten(output, limits.OUTPUT_BYTES.value)


@cache
def program_name(language: str) -> str:
    try:
        patterns = find_lexer_class_by_name(language).filenames
    except ClassNotFound:
        patterns = []
    return next((f"main{pattern[1:]}" for pattern in patterns if pattern.startswith("*.")), "main.txt")


def status(reading: Reading, *, completed: bool) -> Status:
    """Neither tool records its process, so a run that has not ended may or may not be going on."""
    times = (
        Candidate.objects.filter(run=reading.run_id).order_by("number").values_list("created_at", flat=True)
    )
    if completed:
        return Status(RunState.COMPLETED, started_at=times.first(), ended_at=times.last())
    return Status(RunState.UNKNOWN, started_at=times.first())
