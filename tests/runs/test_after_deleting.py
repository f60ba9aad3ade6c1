"""What a deleted run must not leave in reach."""

import pytest

from experiments import services as experiments
from experiments.launchers import launchers
from ideasearch.models import TextSearch
from ideasearch.recipe import Recipe
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import Connection
from portal.services import connections
from runs import forking, services
from runs.models import Run
from runs.upkeep import purging
from runs.upkeep.services import delete_runs
from tests.factories import add_candidates

ADDRESS = "http://127.0.0.1:9/v1"


@pytest.fixture
def launch(team, member, site_admin):
    connections.approve_address(actor=site_admin, address=ADDRESS)
    version = experiments.copy_example(actor=member, team=team, example="template")

    def launch(**options):
        options = {"model": "stub", "base_url": ADDRESS, **options}
        run = experiments.launch(
            actor=member, version=version, launcher=launchers["fleet"], name="", options=options
        )
        add_candidates(run, [1.0])
        return run

    return launch


def delete(run):
    Run.objects.filter(pk=run.pk).update(state="completed")
    run.refresh_from_db()
    delete_runs(actor=run.created_by, runs=[run], confirmed=True)


def stored_keys():
    purging.purge()
    return sorted(connection.decrypt_key() for connection in Connection.objects.all())


def test_a_private_key_goes_with_its_run_and_the_teams_own_stays(launch, team, owner):
    connections.create_connection(
        actor=owner, team=team, kind="openai", name="Lab", address=ADDRESS, key="team"
    )
    first, second, shared = launch(api_key="first"), launch(api_key="second"), launch()

    delete(first)
    delete(shared)
    assert stored_keys() == ["second", "team"]
    delete(second)
    assert stored_keys() == ["team"]


def test_a_private_key_stays_while_another_round_uses_it(launch, team, member):
    first = launch(api_key="mine")
    later = Run.objects.create(team=team, name="Round 2", backend="gone", created_by=member)
    TextSearch.objects.create(run=later, stored_recipe=Recipe(models=first.search.plan.models).model_dump())

    delete(first)
    assert stored_keys() == ["mine"]
    delete(later)
    assert stored_keys() == []


def test_a_deleted_run_cannot_be_forked_while_its_rows_are_still_there(launch, team):
    run = launch(api_key="mine")
    assert forking.chosen(team, str(run.pk))

    delete(run)

    with pytest.raises(InvalidArgumentError, match="has no run"):
        forking.chosen(team, str(run.pk))


def test_nobody_else_adds_text_to_the_prompts_that_a_private_key_pays_for(launch, owner):
    values = {"program": "X = 2", "texts": {}, "parent": None}

    with pytest.raises(NotAllowedError, match="private to member"):
        services.act(actor=owner, run=launch(api_key="mine"), name="inject", values=values, confirmed=True)
