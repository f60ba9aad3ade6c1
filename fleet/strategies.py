"""All that differs between a search for programs and one for ideas. The driver and ledger serve both."""

from fleet.engine import prompts
from fleet.engine.ideas import IdeaPopulation
from fleet.engine.population import Choice, Population
from fleet.engine.replies import UnusableReplyError, program_in
from fleet.plan import Framing, Plan
from portal.text import shorten
from runs.models import Evaluation

INFO_LENGTH = 20_000


class Programs:
    fails_without_a_valid_proposal = False

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def population(self) -> Population:
        plan = self._plan
        assert plan.population_size
        return Population(
            islands=plan.islands, size=plan.population_size, migration_interval=plan.migration_interval
        )

    def prompt(self, choice: Choice) -> str:
        return prompts.user_prompt(choice, self._plan.filename)

    def text_in(self, reply: str | None, finish_reason: str | None, choice: Choice) -> str:
        return program_in(reply or "", [program.text for program in (choice.parent, *choice.examples)])

    def feedback(self, evaluation: Evaluation) -> str:
        return prompts.describe_evaluation(evaluation.error, evaluation.feedback, evaluation.metrics)


class Ideas:
    fails_without_a_valid_proposal = True

    def __init__(self, plan: Plan, framing: Framing) -> None:
        self._plan, self._framing = plan, framing

    def population(self) -> IdeaPopulation:
        plan = self._plan
        return IdeaPopulation(islands=plan.islands, interactions=plan.migration_interval, models=plan.labels)

    def prompt(self, choice: Choice) -> str:
        return prompts.idea_prompt(choice, self._framing.prologue, self._framing.epilogue)

    def text_in(self, reply: str | None, finish_reason: str | None, choice: Choice) -> str:
        """The reply is the idea, byte for byte."""
        if reply is None or finish_reason in ("length", "content_filter"):
            raise UnusableReplyError("The reply is not complete.")
        return reply

    def feedback(self, evaluation: Evaluation) -> str:
        return shorten(evaluation.feedback or evaluation.error, INFO_LENGTH)


def strategy_of(plan: Plan) -> Programs | Ideas:
    return Ideas(plan, plan.framing) if plan.framing else Programs(plan)
