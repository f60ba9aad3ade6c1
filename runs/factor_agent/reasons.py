"""factor-agent has no reason codes, so what a refusal means is recognised from its text."""

import re
from collections.abc import Iterator

from pydantic import BaseModel

from runs.factor_agent.formats import LedgerLine

# In the order in which a trial meets them: name, stage, how the text starts, and what a researcher calls it.
_KINDS = [
    ("unreadable", "parse", "", "The reply could not be read"),
    ("static", "gate", r"syntax error at|line \d+: |the code never assigns", "The code broke a rule"),
    ("build", "gate", r"graph build (?:failed|crashed)", "The graph would not build"),
    ("build_limit", "gate", r"graph build (?:timed out|used more)", "The build ran out of time or memory"),
    ("size", "gate", r"the graph has \d|\d+ hand-set|the factor reads \d", "Too large or too finely tuned"),
    ("rewrite", "gate", r"the factor rewrites ", "Rewrites an existing factor"),
    ("parameters", "gate", r"the factor is .* with other windows", "Differs only in its parameters"),
    ("subtree", "gate", r"the factor shares a ", "Shares too much with an existing factor"),
    (
        "duplicate",
        "gate",
        r"the graph is a duplicate|the research direction is new",
        "Repeats an earlier trial",
    ),
    ("gate_other", "gate", "", "Refused by the Gate for another reason"),
    ("inconsistent", "review", "", "Text and code disagree"),
    ("did_not_run", "evaluate", "", "Would not compile or run"),
    ("coverage", "admission", r"coverage ", "Covers too few stocks"),
    ("no_direction", "admission", r"the training IC ", "Has no direction"),
    (
        "near_known",
        "admission",
        r"cross-sectional correlation .*, sampled on ",
        "Too close to a known factor",
    ),
    ("near_pool", "admission", r"cross-sectional correlation ", "Too close to a pool factor"),
    ("weak", "admission", r"the partial IC's Newey-West t ", "Below the t threshold"),
    ("uneven", "admission", r"decile monotonicity ", "Uneven deciles"),
    ("unconfirmed", "admission", r"the factor did not hold on", "Did not hold on the confirmation period"),
    ("admission_other", "admission", "", "Rejected for another reason"),
]
ACCEPTED, OTHER = "accepted", "other"
KIND_TITLES = {name: title for name, _, _, title in _KINDS} | {OTHER: "Other", ACCEPTED: "Accepted"}
KIND_STAGES = {name: stage for name, stage, _, _ in _KINDS}
STAGES = list(dict.fromkeys(KIND_STAGES.values()))
_KIND_PATTERNS = {
    stage: re.compile("|".join(f"(?P<{name}>{start})" for name, at, start, _ in _KINDS if at == stage), re.S)
    for stage in STAGES
}

_THRESHOLD = re.compile(r"is below the threshold (-?\d+(?:\.\d+)?) at \d+ evaluated trial")
_CORRELATION = re.compile(
    r"cross-sectional correlation \S+ with (.*?)(?:, sampled on [^,]*,)? "
    r"is above (\d+(?:\.\d+)?) in absolute value",
    re.S,
)
_SAME_CODE = re.compile(
    r"the factor (?:rewrites (.*?(?:\)| more)): "
    r"|is (.*?) with other windows or parameter values only"
    r"|shares a \d+-node subtree with (.*?), more than the limit of)",
    re.S,
)
_LABEL_END = re.compile(
    r"( \((?:accepted in round \d+|[\w.]+(?:, a known factor)?)\))(?:, | and \d+ more\Z|\Z)"
)
_ACCEPTED_LABEL = re.compile(r"(.*) \(accepted in round (\d{1,9})\)", re.S)
_TRIAL_ID = re.compile(r"T(\d{1,9})-(\d{1,9})")
_QUOTATION = re.compile(r": ['\"`]")
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


class Named(BaseModel):
    label: str
    name: str
    accepted_round: int | None


class Collision(Named):
    kind: str
    known: bool


def trial_id(round_number: int, slot: int) -> str:
    return f"T{round_number}-{slot + 1:02}"


def place_of(name: str) -> tuple[int, int] | None:
    """The round and slot that a trial id stands for."""
    match = _TRIAL_ID.fullmatch(name)
    return (int(match[1]), int(match[2]) - 1) if match else None


def label_of(description: str, round_number: int) -> str:
    return f"{description} (accepted in round {round_number})"


def accepted_round(label: str) -> int | None:
    match = _ACCEPTED_LABEL.fullmatch(label)
    return int(match[2]) if match else None


def is_known(label: str) -> bool:
    return label.endswith(", a known factor)")


def named(label: str) -> Named:
    if not (match := _ACCEPTED_LABEL.fullmatch(label)):
        return Named(label=label, name=label, accepted_round=None)
    words = match[1].split()
    name = f"round {match[2]}: {' '.join(words[:6])}{'…' if len(words) > 6 else ''}"
    return Named(label=label, name=name, accepted_round=int(match[2]))


def kind_of(status: str, stage: str, reasons: list[str]) -> str:
    if status == ACCEPTED:
        return ACCEPTED
    match = stage in _KIND_PATTERNS and _KIND_PATTERNS[stage].match(reasons[0] if reasons else "")
    return (match and match.lastgroup) or OTHER


def normalised(reason: str) -> str:
    """What is left of a reason without its quotation and numbers, so that like ones group."""
    return _NUMBER.sub("#", _QUOTATION.split(reason, maxsplit=1)[0])


def quoted_threshold(reason: str) -> float | None:
    match = _THRESHOLD.search(reason)
    return float(match[1]) if match else None


def quoted_correlation_limit(reason: str) -> float | None:
    match = _CORRELATION.match(reason)
    return float(match[2]) if match else None


def refusals(line: LedgerLine) -> list[tuple[str, str]]:
    """The stage and text of every reason that any version of a trial was given, oldest first."""
    earlier = [(version.stage, reason) for version in line.attempts for reason in version.reasons]
    return earlier + [(line.stage, reason) for reason in line.reasons]


def resemblances(line: LedgerLine) -> list[tuple[str, str]]:
    """The label of each factor that a trial was refused for resembling, and whether in code or ranking."""
    found = []
    for _, reason in refusals(line):
        if match := _SAME_CODE.match(reason):
            found += [(label, "code") for label in _labels(match[1] or match[2] or match[3] or "")]
        elif match := _CORRELATION.match(reason):
            found.append((match[1], "ranking"))
    return list(dict.fromkeys(found))


def collisions(line: LedgerLine) -> list[Collision]:
    return [
        Collision(**dict(named(label)), kind=kind, known=is_known(label))
        for label, kind in resemblances(line)
    ]


def _labels(listed: str) -> Iterator[str]:
    """Descriptions hold commas, so a label is told by how it ends."""
    start = 0
    for end in _LABEL_END.finditer(listed):
        yield listed[start : end.end(1)]
        start = end.end()
