"""Rows and folders that several test modules need."""

import textwrap

from runs.models import Candidate, Evaluation, ModelCall, Transcript
from runs.recorder import NewCandidate, recording

CONFIG = """
evolve_config: {{max_iterations: 5, num_islands: {islands}}}
initial_program: init.py
system_message: prompt.md
skerry: {{{options}}}
"""
EVALUATOR = """
import runpy

def evaluate(path):
    x = runpy.run_path(path)["X"]
    print("saw", x)
    return {"combined_score": -abs(x - 100), "validity": 1, "distance": abs(x - 100)}
"""


def write_experiment(folder, *, seed="X = 1.5\n", evaluator=EVALUATOR, options="", islands=2):
    """A search for X = 100, whose scores are negative."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(CONFIG.format(options=options, islands=islands))
    (folder / "init.py").write_text(seed)
    (folder / "evaluator.py").write_text(textwrap.dedent(evaluator))
    (folder / "prompt.md").write_text("Bring X close to 100.")
    return folder


def add_candidates(run, scores, text="x"):
    """One candidate for each score, each the child of the one before, with `text` in all its texts."""
    with recording(run.pk) as recorder:
        calls = [
            (ModelCall(model=text, prompt_tokens=3), Transcript(system=text, prompt=text, reply=text))
            for _ in scores
        ]
        recorder.add_calls(calls)
        recorder.add_candidates(
            [
                NewCandidate(
                    Candidate(score=score, origin=text, parents=[number - 1] * (number > 0), call=call),
                    {"init.py": f"{text} = {number}\n"},
                    [Evaluation(score=score, valid=score is not None, output=text, metrics={text: text})],
                )
                for number, (score, (call, _)) in enumerate(
                    zip(scores, calls, strict=True), recorder.run.candidate_count
                )
            ]
        )
    run.refresh_from_db()
