"""From a job's log to a cause and a remedy."""

import re
from datetime import datetime, timedelta

from pydantic import BaseModel

from ideasearch.diary import TAIL_END, TAIL_START, Tally
from portal.errors import BackendError

TAIL_LINES = 40
LEAST_SILENCE = timedelta(minutes=15)
SILENT_ROUNDS = 30

_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?:[ \t].*\n)*+(.*)", re.MULTILINE)
_EVALUATOR_JOB = re.compile(r"Job ([0-9a-f]{8,64}) ended with status")
_NOT_JSON = (
    r"JSONDecodeError|Expecting value|Expecting property|Extra data|not valid JSON|KeyError: 'score'|^'score'"
)
_NO_RESULT = r"(?i:empty result|no result)|JSON object must be str"
_REFRESH = "Run `magnus image refresh` for the {} container image, then launch again."

_CAUSES = [
    (
        "Blueprint not found",
        "The evaluator blueprint was not found on the station.",
        "Choose one from the station's list, or register yours, then launch again.",
    ),
    (
        "empty ideas list",
        "The search had no seeds: none was given, or each scored below -1.",
        "Give at least one seed that the evaluator scores at 0 or more.",
    ),
    (
        "File not found or expired",
        "The keys had expired, or were gone after a restart of the station, when the job started.",
        "Launch again, which uploads them anew.",
    ),
    (
        _EVALUATOR_JOB.pattern,
        "The evaluator crashed.",
        "Mend what the evaluator job's log shows. It should catch its errors and score 0.",
    ),
    (_NO_RESULT, "The evaluator gave an empty result, as an old image does.", _REFRESH.format("evaluator's")),
    (
        _NOT_JSON,
        "The evaluator's result was not a JSON object with a score.",
        'Make it write {"score": NUMBER} to the file $MAGNUS_RESULT, and nothing else.',
    ),
    ("Argument list too long", "A text was too long for a command.", "Keep each under 65,000 bytes."),
    ("Out of memory", "The job ran out of memory.", "Use fewer islands, or shorter ideas."),
]


class Diagnosis(BaseModel):
    cause: str
    remedy: str
    traceback: str = ""
    diary_tail: str = ""
    evaluator_job: str = ""
    evaluator_log: str = ""

    def __str__(self) -> str:
        job = f" (Evaluator job {self.evaluator_job}.)" if self.evaluator_job else ""
        return f"{self.cause}{job} {self.remedy}"

    def as_error(self) -> BackendError:
        return BackendError(str(self))


def of_failure(result: str, log: str) -> Diagnosis:
    """The station replaces a failed job's verdict with a few words of its own, so the log must tell."""
    own_output = log.partition(TAIL_START)[0]
    tracebacks = list(_TRACEBACK.finditer(own_output))
    evidence = "\n".join(found[1] for found in tracebacks) or _last_lines(own_output, 3)
    unknown = f"The job failed: {tracebacks[-1][1] if tracebacks else result or 'it gave no reason'}"
    diagnosis = _known(f"{evidence}\n{result}") or Diagnosis(
        cause=f"{unknown.rstrip('.')}.", remedy="Mend what its log shows, then launch again."
    )
    diagnosis.traceback = "\n\n".join(found[0] for found in tracebacks[-3:])
    return _with_tail(diagnosis, log)


def of_rounds(tally: Tally, log: str) -> Diagnosis | None:
    """A job succeeds even if every model call or evaluation in it failed."""
    if not tally.failed:
        return None
    if tally.model_errors >= tally.evaluator_errors:
        diagnosis = Diagnosis(
            cause=f"{tally.model_errors:,} of {tally.finished:,} model calls failed. The last error: "
            f"{tally.model_cause.rstrip('.') or 'not recorded'}.",
            remedy="Check the model's name, key and credit, and that the station can reach its address.",
        )
    else:
        diagnosis = _known(tally.evaluator_cause) or Diagnosis(
            cause=f"The last error: {tally.evaluator_cause}.", remedy="Mend the evaluator blueprint."
        )
        diagnosis.cause = (
            f"{tally.evaluator_errors:,} of {tally.finished:,} evaluations failed. {diagnosis.cause}"
        )
    return _with_tail(diagnosis, log)


def of_empty_result(log: str) -> Diagnosis:
    cause = "The job ended with an empty result, as one in an old image does."
    return _with_tail(Diagnosis(cause=cause, remedy=_REFRESH.format("search's")), log)


def of_only_seeds(tally: Tally, log: str) -> Diagnosis:
    cause = f"The search kept nothing but its seeds. It rejected {tally.rejected:,} ideas."
    remedy = "IdeaSearch drops an idea that scores below 0. Shift the scores, or search on the fleet."
    return _with_tail(Diagnosis(cause=cause, remedy=remedy), log)


def of_only_zeros(info: str, log: str) -> Diagnosis:
    cause = f"The scoring function failed on every new idea, so each scored 0. The last: {info!r:.500}."
    remedy = "Mend the function and register it again, or ask for replies that it can score."
    return _with_tail(Diagnosis(cause=cause, remedy=remedy), log)


def of_silence(tally: Tally, log: str, *, began: datetime, last: datetime, now: datetime) -> Diagnosis | None:
    usual = (last - began) / max(1, tally.finished)
    if now - last < max(LEAST_SILENCE, SILENT_ROUNDS * usual):
        return None
    diagnosis = Diagnosis(
        cause=f"No progress for {(now - last).total_seconds() / 60:,.0f} minutes, far longer than usual. "
        "An evaluator job is probably hung, or waiting for a node.",
        remedy="Terminate that job on the station, and the search goes on without its idea. "
        "Give the evaluator a time limit.",
    )
    return _with_tail(diagnosis, log)


def _known(evidence: str) -> Diagnosis | None:
    for pattern, cause, remedy in _CAUSES:
        if re.search(pattern, evidence):
            job = _EVALUATOR_JOB.search(evidence)
            return Diagnosis(cause=cause, remedy=remedy, evaluator_job=job[1] if job else "")
    return None


def _with_tail(diagnosis: Diagnosis, log: str) -> Diagnosis:
    diagnosis.diary_tail = _last_lines(log.rpartition(TAIL_START)[2].partition(TAIL_END)[0], TAIL_LINES)
    return diagnosis


def _last_lines(text: str, count: int) -> str:
    return "\n".join(text.strip().split("\n")[-count:])
