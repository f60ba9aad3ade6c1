"""Steering and forking a text search on the fleet, with the workers' steps taken by hand."""

import io
import random
import zipfile

import numpy as np
import pytest

from fleet.ledger import Answer, Ledger
from fleet.models import Job
from fleet.providers.base import Proposal, Request
from fleet.sandbox import Outcome
from fleet.services import lease_name
from ideasearch.database import export, history
from ideasearch.recipe import FILENAME
from portal import leases
from portal.api.base import read_form
from portal.errors import InvalidArgumentError
from runs import services as runs
from runs.models import Run
from runs.registries import backend_of
from tests.factories import add_candidates
from tests.ideasearch.conftest import SEARCH, launch

FIELDS = SEARCH | {
    "initial_ideas": "1",
    "models": ["tuner"],
    "evaluator": "def evaluate(idea): return float(idea)",
    "islands": 1,
    "interactions": 2,
}


def score(ledger):
    for job in Job.objects.all():
        job.outcome = vars(Outcome(float(job.files[FILENAME]), valid=True, ran=True))
        job.save()
    ledger.refresh()
    ledger.exchange([])


def propose(ledger, idea):
    """Returns the prompt that a model would have had."""
    rng = random.Random(0)
    ledger.refresh()
    choice = ledger.population.choose(ledger.proposed, rng)
    ledger.exchange([Answer(Request(choice, ledger.plan.models[0], rng), Proposal({FILENAME: idea}))])
    score(ledger)
    return ledger.strategy.prompt(choice)


def test_a_steered_search_keeps_its_rounds_and_leaves_the_banned_out_of_its_database(member):
    run = launch(member, **FIELDS)

    def act(name, **fields):
        values = read_form(backend_of(run).actions[name].form, fields)
        runs.act(actor=member, run=Run.objects.get(), name=name, values=values, confirmed=True)

    with leases.hold(lease_name(run.pk)) as lease:
        ledger = Ledger(run.pk, lease)
        ledger.begin()
        score(ledger)
        propose(ledger, "2")
        act("inject", program="777")
        score(ledger)
        act("prompt", prompt="Aim high.")
        act("hint", hint="Be brief.")
        steered = propose(ledger, "888")
        act("ban", candidate=2)
        after = propose(ledger, "3")

    assert steered.startswith("Aim high.\n")
    assert all(words in steered for words in ("Be brief.", "777"))
    assert not any(idea in after for idea in ("777", "888"))
    run.refresh_from_db()
    diary = history.diary_of(run)
    counts = [line.split()[-1] for line in diary.splitlines() if "interaction count" in line]
    assert (run.best_score, counts, diary.count("A cycle starts")) == (3, ["1", "2", "3"], 2)
    database = zipfile.ZipFile(io.BytesIO(export.download(run).getvalue()))
    assert {database.read(name) for name in database.namelist() if name.endswith(".idea")} == {
        b"1",
        b"2",
        b"3",
    }
    with database.open("database/data/database_assessment.npz") as saved:
        assert list(np.load(saved)["database_scores"]) == [1, 2, 2, 3]


def test_a_candidate_is_forked_whole_to_a_text_search_from_the_pages(client, team, member):
    earlier = runs.create_run(actor=member, team=team, name="Earlier", backend="openevolve", planned=None)
    add_candidates(earlier, [1], text=" title\n---\nx")
    client.force_login(member)

    fork = {"to": f"/searches/new/?fork_of={earlier.pk}", "start_from": f"{earlier.pk}:0"}
    url = client.post(f"/runs/{earlier.pk}/fork/", fork).url
    shown = client.get(url).context["form"]["initial_ideas"].value()
    client.post(url, FIELDS | {"initial_ideas": shown.replace("\n", "\r\n")})

    assert Run.objects.get(backend="fleet").search.plan.seeds == [{FILENAME: " title\n---\nx = 0\n"}]


def test_a_cap_on_cost_is_kept_by_the_fleet_and_refused_where_it_could_not_be(member, on_magnus):
    assert launch(member, **FIELDS, max_cost=2).search.plan.caps.max_cost == 2
    with pytest.raises(InvalidArgumentError, match="has no price"):
        launch(member, **FIELDS | {"models": ["stub"]}, max_cost=2)
    with pytest.raises(InvalidArgumentError, match="cannot keep a cap"):
        on_magnus(max_cost=2)
