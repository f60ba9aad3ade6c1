"""Invalid and flagged candidates, grouped by what went wrong."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from django.db.models import Q
from pydantic import Field

from portal.text import shorten
from runs.analysis.summaries import Part, View
from runs.models import Flag, Run

MOST_CAUSES = 100
"""Past this, new causes are told apart only by their first word, and past twice this not at all."""
OTHERS = "(other causes)"
EXAMPLES = 5
LONGEST_CAUSE = 160

_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Exit|Interrupt|Expired)\b.*", re.MULTILINE)
_PARTICULARS = [
    (re.compile(r"""(?<!\w)(['"`]).*?\1"""), r"\1…\1"),
    (re.compile(r"(?<![\w.])(?:/[\w.@+-]+){2,}"), "…"),
    (re.compile(r"(?<![A-Za-z_\d])-?(?:0x[\da-f]+|\d+(?:[.,]\d+)*(?:e[-+]?\d+)?)"), "N"),
    (re.compile(r"N(?:,? N\b)+"), "N, …"),
]


@lru_cache(maxsize=1024)
def cause_of(error: str) -> tuple[str, str]:
    """The line that says what happened, and the same without its numbers, names and paths."""
    lines = error.strip().splitlines() or ["No reason was given"]
    raised = _EXCEPTION.findall(error)
    line = cause = " ".join((raised[-1] if raised else lines[-1 if "Traceback" in error else 0]).split())
    for pattern, replacement in _PARTICULARS:
        cause = pattern.sub(replacement, cause)
    return shorten(line, LONGEST_CAUSE), shorten(cause, LONGEST_CAUSE)


@dataclass(slots=True)
class Cause:
    cause: str
    """In the candidates' own words if they all agree, and else with N and … for what may differ."""
    first: int
    count: int = 0
    latest: list[int] = field(default_factory=list)


class Causes(Part):
    name = "causes"
    causes: dict[str, Cause] = Field(default_factory=dict)

    def extend(self, run: Run, upto: int) -> None:
        rows, self.upto = self.next_rows(run, upto), upto
        failed, causes = rows.filter(Q(score=None) | ~Q(flag="")), self.causes
        for number, error, flag in failed.values_list("number", "error", "flag"):
            line, name = cause_of(f"Set aside: {Flag(flag).label.lower()}" if flag else error)
            if name not in causes and len(causes) >= MOST_CAUSES:
                name = f"{name.partition(' ')[0]} …"
            if name not in causes and len(causes) >= 2 * MOST_CAUSES:
                name = OTHERS
            cause = causes.get(name) or causes.setdefault(name, Cause(line, number))
            if cause.cause != line:
                cause.cause = name
            cause.count += 1
            cause.latest = [number, *cause.latest[: EXAMPLES - 1]]


class Failures(View):
    count: int
    causes: list[Cause]


def failures(run: Run) -> Failures:
    found = Causes.current(run)
    causes = sorted(found.causes.values(), key=lambda cause: (-cause.count, cause.first))
    return Failures(covered=found.upto, count=sum(cause.count for cause in causes), causes=causes)
