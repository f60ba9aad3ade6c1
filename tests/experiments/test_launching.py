import pytest

from experiments import services, setup_texts
from portal.models import Role, Team
from portal.services import connections
from runs.analysis.setups import SEEDS
from runs.models import Run
from runs.registries import backend_of
from tests.factories import add_candidates


@pytest.fixture
def page_url(client, team, member):
    client.force_login(member)
    version = services.copy_example(actor=member, team=team, example="template")
    return f"/experiments/{version.experiment_id}/launch/"


def test_each_model_is_asked_on_the_connection_that_lists_it(client, team, site_admin, page_url):
    one, other = (
        connections.create_connection(
            actor=site_admin,
            team=team,
            kind="openai",
            name=name,
            address=f"http://127.0.0.1:9/{name}",
            key="",
            model_names=[name],
        )
        for name in ("one", "other")
    )

    client.post(page_url, {"model": f"{one.pk}:one", "other_models": "other, unlisted, tuner"})

    assert [model.connection for model in Run.objects.get().search.plan.models] == [
        one.pk,
        other.pk,
        one.pk,
        None,
    ]


def test_rare_options_are_folded_away_until_one_is_set(client, page_url):
    plain, fork = client.get(page_url).text, client.get(page_url, {"start_from": "1:2"}).text

    assert plain.index('name="max_cost"') < plain.index("More options") < plain.index('name="patience"')
    assert ("<details open>" in plain, "<details open>" in fork) == (False, True)


def test_the_demo_runs_where_its_user_may_launch_and_is_known_to_be_free(viewer):
    own = Team.objects.create(name="Zoologists")
    own.memberships.create(user=viewer, role=Role.MEMBER)

    services.launch_demo(viewer)

    run = own.runs.get()
    assert backend_of(run).gauge(run).spent == "nothing"


def test_a_fork_is_compared_by_the_seed_that_it_started_from(client, team, page_url):
    earlier = Run.objects.create(team=team, name="Earlier", backend="openevolve")
    add_candidates(earlier, [1])

    client.post(page_url, {"model": ":tuner", "start_from": earlier.pk})

    assert setup_texts.texts(Run.objects.get(backend="fleet"))[SEEDS] == "x = 0\n"
