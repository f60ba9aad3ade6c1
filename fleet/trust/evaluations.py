"""Both ends of an evaluation that is made after the search's own."""

from collections.abc import Mapping
from typing import Any

from fleet.models import Job
from runs.models import Evaluation, Purpose

_KEPT = ("score", "valid", "error", "feedback", "metrics", "output", "seconds", "changes")


def fresh_job(
    evaluator_id: int,
    files: Mapping[str, str],
    filename: str,
    *,
    is_holdout: bool,
    then: tuple[str, int],
    **context: Any,
) -> Job:
    """`then` is a task and its argument, which the worker nudges once the outcome is stored."""
    return Job(
        evaluator_id=evaluator_id,
        files=files,
        filename=filename,
        is_fresh=True,
        is_holdout=is_holdout,
        context={**context, "then": then},
    )


def evaluation_from(outcome: Mapping[str, Any], purpose: Purpose) -> Evaluation:
    return Evaluation(purpose=purpose, **{name: outcome[name] for name in _KEPT if name in outcome})
