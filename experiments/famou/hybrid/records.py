"""What a hybrid evaluator leaves behind: its trace, its candidates, and results in Famou's form."""

import json

from experiments.famou import leaderboard
from experiments.famou.models import TraceLine
from fleet.sandbox import Outcome
from portal.text import shorten, storable
from runs.models import Evaluation
from runs.recorder import Recorder


def trace(recorder: Recorder, text: str) -> None:
    TraceLine.objects.create(hybrid_id=recorder.run.pk, text=shorten(" ".join(text.split()), 1000))


def add_scored(recorder: Recorder, files: dict[str, str], outcome: Outcome, origin: str) -> None:
    evaluation = Evaluation(**{name: value for name, value in vars(outcome).items() if name != "ran"})
    leaderboard.add_candidate(recorder, files, evaluation, origin)


def encode(outcome: Outcome) -> tuple[str, str]:
    """The status and result to submit. As with the stock worker, SUCCESS says that the evaluator returned."""
    metrics = {"combined_score": 0.0, "validity": 0.0, "error_info": outcome.error}
    if outcome.ran:
        # Famou's engine needs both numbers, and takes a result that lacks one for invalid.
        given = {
            key: value
            for key, value in storable(outcome.metrics).items()
            if value is not None or key not in metrics
        }
        metrics = {**metrics, "validity": float(outcome.valid)} | given
    result = storable({"eval_time": outcome.seconds, "metrics": metrics})
    return "SUCCESS" if outcome.ran else "FAILED", json.dumps(result, allow_nan=False)
