"""Skerry's algorithm without the portal, which is ten times quicker and exactly repeatable."""

import collections
import runpy
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from benchmarks import model
from benchmarks.quality.simulated_model import SimulatedModel
from benchmarks.quality.trial import CALLS, Curve, curve_of
from experiments.config import EvolveConfig, FleetOptions
from fleet.engine import edits, prompts
from fleet.engine.archive import traits_of
from fleet.engine.fingerprints import fingerprint
from fleet.engine.population import Population
from fleet.engine.programs import Attempt, Choice, Files, Program, UnusableReplyError
from fleet.plan import Model, Plan

FILENAME = "init.py"


def search(task: Path, seed: int, **changes: Any) -> Curve:
    """`changes` are to the default plan. A result is told `concurrency` calls after it was asked for."""
    plan = _default_plan(task, seed).model_copy(update=changes)
    evaluate = runpy.run_path(str(task / "evaluator.py"))["evaluate"]
    with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch:
        trial = _Trial(plan, evaluate, Path(scratch, FILENAME))
        in_flight: collections.deque[tuple[Program, Attempt]] = collections.deque()
        scores = []
        for index in range(CALLS):
            if len(in_flight) == plan.concurrency:
                trial.population.tell(*in_flight.popleft())
            program, attempt = trial.propose(index)
            in_flight.append((program, attempt))
            scores.append(program.score)
    return curve_of(scores)


def _default_plan(task: Path, seed: int) -> Plan:
    sizes = EvolveConfig(max_iterations=CALLS)
    return Plan(
        **FleetOptions().model_dump(include=set(Plan.model_fields)),
        system_message=(task / "prompt.md").read_text(),
        filename=FILENAME,
        seeds=[{FILENAME: (task / FILENAME).read_text()}],
        models=[Model(label=model.NAME, name=model.NAME, provider="simulated", connection=0)],
        random_seed=seed,
        islands=sizes.num_islands,
        population_size=sizes.population_size,
    )


class _Trial:
    """Stands in for the driver, the ledger and the sandbox."""

    def __init__(self, plan: Plan, evaluate: Callable[[Path], dict[str, float]], path: Path) -> None:
        self._plan, self._evaluate, self._path = plan, evaluate, path
        self._model = SimulatedModel(plan.random_seed)
        self._seen: dict[str, Program] = {}
        self.population = Population(plan)
        self.population.seed(self._evaluated(0, plan.seeds[0], fingerprint(plan.seeds[0])))

    def propose(self, index: int) -> tuple[Program, Attempt]:
        choice = self.population.choose(index, Random(f"{self._plan.random_seed} {index}"))
        system, prompt = self._plan.system_message, prompts.user_prompt(choice, self._plan)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        reply = self._model({"messages": messages})
        program, outcome = self._judge(index + 1, reply, choice)
        asked = (choice.parent.number, choice.parent.score, choice.era, choice.mends, choice.tries)
        tokens = len(system + prompt + reply) // 4
        return program, Attempt(choice.island, choice.model, choice.edit, *asked, tokens=tokens, **outcome)

    def _judge(self, number: int, reply: str, choice: Choice) -> tuple[Program, dict[str, Any]]:
        try:
            files = edits.edited(reply, choice, FILENAME)
        except UnusableReplyError as error:
            return Program(number, None, feedback=str(error)), {"is_usable": False}
        if (digest := fingerprint(files)) == choice.parent.digest:
            return Program(number, None, feedback="The edit changes nothing."), {"is_usable": False}
        if original := self._seen.get(digest):
            return Program(number, original.score, feedback=original.feedback), {"repeat_of": original.number}
        program = self._evaluated(number, files, digest)
        return program, {"is_broken": program.score is None}

    def _evaluated(self, number: int, files: Files, digest: str) -> Program:
        program = self._seen[digest] = Program(number, None, files=files, digest=digest)
        self._path.unlink(missing_ok=True)  # overwriting makes some file systems wait for the disk
        self._path.write_text(files[FILENAME])
        try:
            metrics = self._evaluate(self._path)
        except SyntaxError as error:
            program.feedback = f"SyntaxError: {error}"
        else:
            program.score = metrics["combined_score"]
            program.feedback = prompts.describe_evaluation("", "", metrics)
            program.traits = traits_of(files, metrics, self._plan.features)
        return program
