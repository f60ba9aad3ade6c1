"""Judge what an evaluator returned."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from fleet.sandbox.skerry_values import plain_result

_MAX_ERROR_CHARACTERS = 4000


@dataclass(frozen=True)
class Outcome:
    score: float | None = None
    valid: bool = False
    ran: bool = False  # the evaluator gave a verdict, even of invalid
    error: str = ""
    feedback: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)
    output: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class WatchedOutcome(Outcome):
    changes: list[str] = field(default_factory=list)  # to the evaluator's modules and files


def judge_watched(
    reply: str, *, takes_text: bool, clean: Callable[[str], str], style: str = "skerry"
) -> WatchedOutcome:
    outcome = judge(reply, takes_text=takes_text, clean=clean, style=style)
    try:
        changes = [clean(change)[:200] for change in json.loads(reply)[2][:200]]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        changes = ["the evaluator's result"]  # something other than the runner wrote it
    return WatchedOutcome(**vars(outcome), changes=changes)


def judge(reply: str, *, takes_text: bool, clean: Callable[[str], str], style: str = "skerry") -> Outcome:
    """`reply` comes from a process that ran foreign code, so nothing about it is assumed."""
    try:
        returned, value, *_ = json.loads(reply)
    except (ValueError, TypeError, RecursionError):
        return Outcome(error="The evaluator's result could not be read.")
    result = plain_result(value, clean)
    outcome = _verdict(result, takes_text, style) if returned is True else Outcome(error=_text(result))
    if len(outcome.error) > _MAX_ERROR_CHARACTERS:
        half = _MAX_ERROR_CHARACTERS // 2
        return replace(outcome, error=f"{outcome.error[:half]}\n[cut]\n{outcome.error[-half:]}")
    return outcome


def _verdict(result: Any, takes_text: bool, style: str) -> Outcome:
    if takes_text and not isinstance(result, dict):
        is_pair = isinstance(result, list) and len(result) == 2
        result = {"score": result[0], "info": result[1]} if is_pair else {"score": result}
    if not isinstance(result, dict):
        return Outcome(error=f"evaluate must return a dict with combined_score, not {result!r:.200}.")

    key = "score" if takes_text and "combined_score" not in result else "combined_score"
    score = float(result[key]) if isinstance(result.get(key), int | float) else None
    feedback = _text(result.get("info" if key == "score" else "feedback"))
    # In the other tools' contracts these two keys are the sandbox's additions, and validity is any metric.
    added = () if style == "skerry" else ("feedback", "error_info")
    metrics = {name: value for name, value in result.items() if name not in added}
    outcome = Outcome(score=score, feedback=feedback, metrics=metrics)
    if result.get("error_info"):
        return replace(outcome, ran=True, error=_text(result["error_info"]))
    if style == "skerry" and result.get("validity", 1) != 1:
        return replace(outcome, ran=True, error=f"validity is {result['validity']!r:.200}, not 1.")
    if key not in result:
        return replace(outcome, error=f"evaluate returned no {key}.")
    if score is None:
        found = "NaN, infinite or None" if result[key] is None else f"{result[key]!r:.200}"
        return replace(outcome, error=f"{key} must be a finite number, but is {found}.")
    return replace(outcome, ran=True, valid=True)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
