"""How the models of a search on the fleet stood in each round.

Workers save it at the end of each block of candidates, so a page replays only those since the nearest.
"""

from collections.abc import Iterator
from typing import Any, Self

from django.db import transaction
from django.db.models import Exists, OuterRef

from fleet.engine.ideas import MODEL_WINDOW, IdeaPopulation
from fleet.engine.programs import Attempt, Program
from portal.celery import Queue, nudge
from runs.analysis.summaries import Part, stride_for
from runs.models import Run, Summary
from runs.selectors import CHART_POINTS

TASK = "ideasearch.summarise"
BLOCK = 1000
BLOCKS_A_TASK = 50  # imports share the queue
_READ = ("number", "score", "flag", "island", "origin", "repeat_of", "digest", "error")

Sample = dict[int, tuple[dict[str, float], dict[str, float]]]


class Rounds(Part):
    """Round 0 ends with the last seed, and each proposal is one more. An idea added by hand is no round."""

    name = "rounds"
    count: int = 0
    best: float | None = None
    """Of the candidates that are not flagged."""
    extremes: list[float] = []
    results: dict[str, list[float | None]] = {}
    """Each model's latest. They and the extreme scores are all that its standing depends on."""
    sample: Sample = {}
    """The models' standings and weights, in an even sample of the rounds and in the last."""

    @classmethod
    def saved_before(cls, run: Run, number: int) -> Self:
        saved = run.summaries.filter(part=cls.name, upto__lte=number).order_by("-upto").first()
        return cls.model_validate_json(bytes(saved.content)) if saved else cls()

    def extend(self, run: Run, upto: int) -> None:
        stride = stride_for(upto, CHART_POINTS)
        self.sample = {at: point for at, point in self.sample.items() if at % stride == 0}
        for _, models in self.replay(run, upto):
            if self.count % stride == 0:
                self._sample(models)
        if self.count % stride:
            self._sample(self._models(run))

    def replay(self, run: Run, upto: int) -> Iterator[tuple[Any, IdeaPopulation]]:
        """Yields each candidate that ends a round, with a population whose models stand as they did then."""
        models, last_seed = self._models(run), len(run.search.plan.seeds) - 1
        for row in self.next_rows(run, upto).values_list(*_READ, named=True).iterator():
            is_proposal = row.island is not None
            score = None if row.flag and is_proposal else row.score
            if score is not None:
                self.extremes = [min([score, *self.extremes]), max([score, *self.extremes])]
                if not row.flag and (self.best is None or score > self.best):
                    self.best = score
            if is_proposal:
                self.count += 1
                self.results[row.origin] = [*self.results.get(row.origin, []), score][-MODEL_WINDOW:]
                models.tell(Program(0, score), Attempt(0, row.origin))
            else:
                models.seed(Program(0, score))
            if is_proposal or row.number == last_seed:
                yield row, models
        self.upto = upto

    def _models(self, run: Run) -> IdeaPopulation:
        """Its islands mean nothing. All its ideas share a number, so that it does not grow."""
        models = IdeaPopulation(islands=1, interactions=BLOCK, models=run.search.plan.labels, examples=0)
        for extreme in self.extremes:
            models.seed(Program(0, extreme))
        for label, scores in self.results.items():
            for score in scores:
                models.tell(Program(0, score), Attempt(0, label))
        return models

    def _sample(self, models: IdeaPopulation) -> None:
        self.sample[self.count] = models.model_standings(), models.model_weights()


def sweep() -> None:
    """It keeps behind the run's other summaries, whose worker drops all that are ahead of its own."""
    recent = Summary.objects.filter(
        run=OuterRef("pk"), part=Rounds.name, upto__gt=OuterRef("summarised") - BLOCK
    )
    ours = Run.objects.filter(text_search__isnull=False, search__isnull=False, deleted=False)
    for run_id in ours.filter(~Exists(recent), summarised__gte=BLOCK).values_list("pk", flat=True):
        nudge(Queue.INGEST, TASK, run_id)


def summarise(run_id: int) -> None:
    unchanged = Run.objects.filter(pk=run_id, deleted=False)
    if not (run := unchanged.first()):
        return
    rounds = Rounds.saved(run)
    for upto in range(rounds.upto + BLOCK, run.summarised + 1, BLOCK)[:BLOCKS_A_TASK]:
        rounds.extend(run, upto)
        content = rounds.model_dump_json().encode()
        block = Summary(run=run, part=Rounds.name, upto=upto, until=run.created_at, content=content)
        with transaction.atomic():
            if not unchanged.filter(rewrites=run.rewrites).select_for_update().exists():
                return
            Summary.objects.bulk_create([block], ignore_conflicts=True)
