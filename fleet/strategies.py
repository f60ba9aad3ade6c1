"""All that differs between a search for programs and one for ideas. The driver and ledger serve both."""

from typing import Any

from fleet.engine import edits, prompts
from fleet.engine.archive import traits_of
from fleet.engine.fingerprints import fingerprint
from fleet.engine.ideas import IdeaPopulation
from fleet.engine.population import Population
from fleet.engine.programs import Choice, Files, UnusableReplyError
from fleet.plan import Plan
from fleet.sandbox.skerry_contracts import fell_short
from portal.text import shorten
from runs.models import Evaluation
from runs.recorder import digest_of

INFO_LENGTH = 20_000


class Programs:
    fails_without_a_valid_proposal = False

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.digest = digest_of if plan.layout_matters else fingerprint

    def population(self) -> Population:
        return Population(self._plan)

    def prompt(self, choice: Choice) -> str:
        return prompts.user_prompt(choice, self._plan)

    def files_in(self, reply: str | None, finish_reason: str | None, choice: Choice) -> Files:
        return edits.edited(reply or "", choice, self._plan.filename)

    def require_change(self, digest: str, choice: Choice) -> None:
        if digest == choice.parent.digest:
            raise UnusableReplyError("The edit changes nothing, or only layout and comments.")

    def feedback(self, evaluation: Evaluation) -> str:
        return prompts.describe_evaluation(evaluation.error, evaluation.feedback, evaluation.metrics)

    def memo(self, files: Files, evaluation: Evaluation) -> dict[str, Any]:
        if evaluation.valid:
            return {"traits": traits_of(files, evaluation.metrics, self._plan.features)}
        # One that only scored too little in a cheap stage works, so there is nothing to repair.
        return {} if fell_short(evaluation.metrics) else {"is_broken": True}


class Ideas:
    fails_without_a_valid_proposal = True

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.digest = digest_of

    def population(self) -> IdeaPopulation:
        plan = self._plan
        return IdeaPopulation(
            islands=plan.islands,
            interactions=plan.migration_interval,
            models=plan.labels,
            examples=plan.examples,
        )

    def prompt(self, choice: Choice) -> str:
        return prompts.idea_prompt(choice, self._plan)

    def files_in(self, reply: str | None, finish_reason: str | None, choice: Choice) -> Files:
        """The reply is the idea, byte for byte."""
        if reply is None or finish_reason in ("length", "content_filter"):
            raise UnusableReplyError("The reply is not complete.")
        return {self._plan.filename: reply}

    def require_change(self, digest: str, choice: Choice) -> None:
        """As in IdeaSearch, an idea that repeats an example is a repeat like any other."""

    def feedback(self, evaluation: Evaluation) -> str:
        return shorten(evaluation.feedback or evaluation.error, INFO_LENGTH)

    def memo(self, files: Files, evaluation: Evaluation) -> dict[str, Any]:
        return {}


Strategy = Programs | Ideas


def strategy_of(plan: Plan) -> Strategy:
    return Ideas(plan) if plan.framing else Programs(plan)
