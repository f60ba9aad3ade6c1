"""Fills an installation for the case `pages`: many runs of one experiment, and four long ones."""

import random
from dataclasses import dataclass

from django.db import connection
from django.utils import timezone

from benchmarks import large_run
from experiments.models import Pin, Version
from experiments.services import copy_example
from fleet.models import Review, Search
from fleet.plan import Framing, Model, Plan
from fleet.services import BACKEND
from ideasearch.database import rounds
from ideasearch.models import TextSearch
from ideasearch.recipe import Recipe
from portal import bulk
from portal.models import Team, User
from runs.alerts.models import Alert, Watch
from runs.analysis import summarising
from runs.finding import index
from runs.models import Candidate, Event, Run, RunState, Source

UNDER_WAY = 20
CANDIDATES_AN_EVENT = 100
HASTE = {"sqlite": "PRAGMA cache_size = -1000000", "postgresql": "SET session_replication_role = replica"}
"""For this connection only, so that it writes quickly: a large cache, or no check of foreign keys."""
PLAN = Plan(
    system_message="You improve programs.",
    filename="program.py",
    seeds=[{"program.py": large_run.Search(0).first.text}],
    models=[Model(label=name, name=name, provider="tuner") for name in large_run.PRICES],
    concurrency=8,
    random_seed=0,
    islands=large_run.ISLANDS,
    population_size=large_run.POPULATION,
    examples=2,
    migration_interval=50,
)


@dataclass(frozen=True)
class Site:
    operator: User
    team: Team
    version: Version

    def short_runs(self, count: int) -> None:
        """Each has ended, with one candidate and an alert."""
        now, pick = timezone.now(), random.Random(0)
        runs = Run.objects.bulk_create(
            Run(
                team=self.team,
                name=f"Tuning {number}",
                backend=BACKEND,
                state=RunState.COMPLETED if number % 10 else RunState.FAILED,
                created_by=self.operator,
                ended_at=now,
                tag_text=",paper," * (number % 7 == 0),
                best_score=pick.random(),
                best_number=0,
                candidate_count=1,
                valid_count=1,
            )
            for number in range(count)
        )
        seeds = Candidate.objects.bulk_create(
            Candidate(run=run, number=0, score=run.best_score, origin="seed", is_record=True) for run in runs
        )
        Source.objects.bulk_create(Source(candidate=seed, files=PLAN.seeds[0]) for seed in seeds)
        Watch.objects.bulk_create(Watch(run=run, revision=0, is_over=True, best_at=now) for run in runs)
        Alert.objects.bulk_create(
            Alert(
                team=self.team,
                run=run,
                kind="failed" if run.state == RunState.FAILED else "finished",
                is_open=run.state == RunState.FAILED,
                fingerprint=run.pk,
                subject=run.name,
                message="Made up.",
                path=run.get_absolute_url(),
            )
            for run in runs
        )
        self._put_on_fleet(runs)

    def paused_runs(self) -> list[int]:
        """Home draws these as it does running ones, and no worker takes them up."""
        ids = [self.long_run(200, seed=seed) for seed in range(UNDER_WAY)]
        Run.objects.filter(pk__in=ids).update(state=RunState.PAUSED, ended_at=None)
        Review.objects.filter(pk__in=ids).update(state=RunState.PAUSED)
        return ids

    def long_run(self, size: int, kind: type[large_run.Search] = large_run.Search, seed: int = 0) -> int:
        """With the summaries and the index of words that workers would have made as it grew."""
        run = large_run.build(self.team, size, kind=kind, seed=seed)
        Run.objects.filter(pk=run.pk).update(backend=BACKEND, created_by=self.operator)
        self._put_on_fleet([run])
        lines = [(run.pk, run.created_at, "info", f"Line {n}") for n in range(size // CANDIDATES_AN_EVENT)]
        bulk.insert(Event, ("run", "at", "level", "message"), lines)
        while summarising.step(run.pk):
            pass
        while index.shelve_next(run):
            pass
        return run.pk

    def text_search(self, size: int) -> int:
        run = Run.objects.get(pk=self.long_run(size))
        Pin.objects.filter(run=run).delete()
        plan = PLAN.model_copy(update={"framing": Framing(prologue="", epilogue="")})
        Search.objects.filter(run=run).update(stored_plan=plan.model_dump())
        recipe = Recipe(models=PLAN.models, islands=PLAN.islands, cycles=1, interactions=size // PLAN.islands)
        TextSearch.objects.create(run=run, stored_recipe=recipe.model_dump())
        for _ in range(0, size, rounds.BLOCK * rounds.BLOCKS_A_TASK):
            rounds.summarise(run.pk)
        return run.pk

    def _put_on_fleet(self, runs: list[Run]) -> None:
        plan, evaluator = PLAN.model_dump(), self.version.evaluator
        Pin.objects.bulk_create(Pin(run=run, version=self.version) for run in runs)
        Search.objects.bulk_create(Search(run=run, evaluator=evaluator, stored_plan=plan) for run in runs)
        Review.objects.bulk_create(
            Review(run=run, state=run.state, best_number=run.best_number or 0) for run in runs
        )


def fill(operator: User, runs: int, candidates: int) -> dict[str, int]:
    """Returns the ids that addresses need."""
    with connection.cursor() as cursor:
        cursor.execute(HASTE[connection.vendor])
    team = Team.objects.get()
    site = Site(operator, team, copy_example(actor=operator, team=team, example="template"))
    site.short_runs(runs)
    ids = {"experiment": site.version.experiment_id, "other": site.paused_runs()[0]}
    ids["ascent"] = site.long_run(candidates // 10, large_run.Ascent)
    ids["text"] = site.text_search(candidates // 10)
    ids["whole"] = site.long_run(candidates)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # as autovacuum would have by now
    # Too small a share of the tables to set off autovacuum, so PostgreSQL's planner has not heard of it.
    ids["tenth"] = site.long_run(candidates // 10)
    return ids
