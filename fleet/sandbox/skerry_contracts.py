"""Ask an evaluator for its verdict in the way that it expects, and bring the answer into Skerry's form.

Runs in the sandbox, so it needs only the standard library. `contract` is a fleet.sandbox.Contract, as a dict.
"""

import contextlib
import gc
import io
import itertools
import json
import math
import numbers
import runpy
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

STAGES = "stages"  # the metric that holds each stage's score
NEEDED = "needed"  # and within it, the bar that the last of them missed
Result = dict[str, Any]


class BrokenContractError(Exception):
    """The evaluator gave no verdict. The message is complete without a traceback."""


def stage_name(number: int) -> str:
    return f"evaluate_stage{number}"


def fell_short(metrics: Mapping[str, Any]) -> bool:
    """Whether a stage rejected the candidate only for its score."""
    return isinstance(metrics.get(STAGES), dict) and NEEDED in metrics[STAGES]


def call_module(module: ModuleType, contract: Mapping[str, Any], path: str, bars: Sequence[float]) -> Any:
    """`bars` has the score that each stage must reach for the next to be run."""
    names = map(stage_name, range(1, contract["most_stages"] + 1))
    steps = list(itertools.takewhile(lambda name: callable(getattr(module, name, None)), names))
    is_openevolve = contract["style"] == "openevolve"
    if not (steps and is_openevolve):  # there the last stage takes the place of evaluate
        steps.append("evaluate")

    metrics: Result = {}
    artifacts: Result = {}
    scores: dict[str, float | None] = {}
    for place, name in enumerate(steps):
        result = getattr(module, name)(path)
        if hasattr(result, "metrics") and hasattr(result, "artifacts"):  # OpenEvolve's EvaluationResult
            artifacts |= result.artifacts or {}
            result = result.metrics
        if not isinstance(result, Mapping):
            if len(steps) == 1:
                return result
            raise BrokenContractError(f"{name} must return a dict, not {result!r:.200}.")
        if is_openevolve:
            metrics = {key: value for key, value in metrics.items() if key != "error"} | dict(result)
            result = _from_openevolve(metrics, contract["not_averaged"])
        if artifacts and contract["feedback"]:
            result = {**result, "feedback": _as_feedback(artifacts, result.get("feedback"))}
        if len(steps) == 1:
            break
        scores[name] = _number(result.get("combined_score"))
        result = {**result, STAGES: scores}
        if name != steps[-1]:
            reason, score = _fault(result, reads_validity=not is_openevolve), scores[name]
            if not reason and score is not None and place < len(bars) and score < bars[place]:
                scores[NEEDED] = bar = bars[place]
                reason = (
                    f"it scored {score:.9g} in this quick test, and needs {bar:.9g} to be evaluated in full."
                )
            if reason:
                return result | {"error_info": f"Rejected by {name}: {reason}"}
            # Metrics are lost if a later stage crashes or runs out of time. Output is not.
            print(f"[Passed {name}{'' if score is None else f' with {score:.9g}'}.]")
    return result


def _fault(result: Result, *, reads_validity: bool) -> str:
    if result.get("error_info"):
        return str(result["error_info"])
    if reads_validity and result.get("validity", 1) != 1:
        return f"validity is {result['validity']!r:.200}, not 1."
    if _number(result.get("combined_score", 0)) is None:
        return f"combined_score must be a finite number, but is {result['combined_score']!r:.200}."
    return ""


def _number(value: Any) -> float | None:
    plain = value.tolist() if hasattr(value, "tolist") else value
    return float(plain) if isinstance(plain, numbers.Real) and math.isfinite(plain) else None


def _from_openevolve(metrics: Result, not_averaged: Sequence[str]) -> Result:
    result = dict(metrics)
    # As in OpenEvolve, flags are not averaged, nor NumPy's numbers other than float64.
    numeric = {k: v for k, v in metrics.items() if isinstance(v, (int, float)) and not isinstance(v, bool)}
    if "combined_score" not in metrics and numeric.keys() - {"error"}:
        values = [value for key, value in numeric.items() if key not in not_averaged] or [*numeric.values()]
        result["combined_score"] = sum(values) / len(values)

    # The contract has no word for failure. These are its evaluators' habits; a score above 0 outweighs them.
    if (_number(result.get("combined_score")) or 0) <= 0:
        if isinstance(metrics.get("error"), str) and metrics["error"]:
            result["error_info"] = metrics["error"]
        elif metrics.get("timeout") is True:
            result["error_info"] = "The evaluator reported a timeout."
        elif _number(metrics.get("validity")) == 0:
            result["error_info"] = "validity is 0."
        elif "combined_score" not in result:
            result["error_info"] = f"The evaluator returned no number to score by: {metrics!r:.200}"
    return result


def _as_feedback(artifacts: Result, own: Any) -> str:
    lines = [str(own)] if own else []
    for name, value in artifacts.items():
        if isinstance(value, bytes):
            try:
                value = value.decode()
            except UnicodeDecodeError:
                value = f"[{len(value):,} bytes that are not text]"
        lines.append(f"{name}: {value}")
    return "\n".join(lines)


def call_script(script: str, contract: Mapping[str, Any], path: str) -> Result:
    """ShinkaEvolve's contract. What the script wrote counts, however it then ended."""
    folder = Path(tempfile.mkdtemp())
    sys.argv[:] = [script, "--program_path", path, "--results_dir", str(folder), *contract["arguments"]]
    ending = "ended"
    try:
        _run_as_main(script)
    except SystemExit as stop:
        ending = f"exited with {stop.code!r:.200}" if stop.code else ending
    except Exception:
        if not (folder / "correct.json").exists():
            raise

    def read(name: str) -> Result:
        try:
            document = json.loads((folder / name).read_bytes())
        except FileNotFoundError:
            raise BrokenContractError(f"{Path(script).name} {ending} without writing {name}.") from None
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise BrokenContractError(f"{Path(script).name} wrote a {name} that is not a JSON object.")
        return document

    return _from_shinka(read, shows_feedback=contract["feedback"])


def _run_as_main(script: str) -> None:
    try:
        _alive = runpy.run_path(script, run_name="__main__")
    finally:  # what it left open is written out, as at the end of a process
        for each in gc.get_objects():
            if type(each) in (io.TextIOWrapper, io.BufferedWriter):
                with contextlib.suppress(OSError, ValueError):
                    each.flush()


def _from_shinka(read: Callable[[str], Result], *, shows_feedback: bool) -> Result:
    verdict, result = read("correct.json"), {}
    if not verdict.get("correct"):
        result["error_info"] = verdict.get("error") or "The evaluator found the program incorrect."
    try:
        rest = read("metrics.json")
    except BrokenContractError:
        if result:
            return result
        raise
    if "combined_score" in rest:
        result["combined_score"] = rest.pop("combined_score")
    if shows_feedback:
        result["feedback"] = rest.pop("text_feedback", None)
    public, private = (_section(rest.pop(name, None), name) for name in ("public", "private"))
    own = ("combined_score", "error_info", "feedback", "private")
    result |= {f"public.{key}" if key in own else key: value for key, value in public.items()}
    # Only `public` is meant for the model, so whatever else the file holds is private too.
    return result | ({"private": rest | private} if rest or private else {})


def _section(value: Any, name: str) -> Result:
    return value if isinstance(value, dict) else {} if value is None else {name: value}
