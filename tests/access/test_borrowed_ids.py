"""The walk tries another team's addresses. Here one's own addresses are sent another team's ids."""

import pytest

from experiments import services as experiments
from portal.models import Connection
from runs.models import Run
from tests.access import KEY, PRIVATE
from tests.access.test_every_url import everything_stored
from tests.access.walking import client_for
from tests.factories import add_candidates


@pytest.mark.parametrize("is_viewer_there", [False, True])
def test_no_request_can_name_another_teams_row(world, outsider, is_viewer_there):
    team = outsider.memberships.get().team
    own = experiments.copy_example(actor=outsider, team=team, example="template").experiment_id
    add_candidates(own_run := Run.objects.create(team=team, name="Own", backend="gone"), [1.0])
    if is_viewer_there:
        world.team.memberships.create(user=outsider, role="viewer")
    run, experiment = world.rows.run.pk, world.rows.version.experiment_id
    world.team.connections.create(kind="magnus", name="Station", address="http://127.0.0.1:9")
    theirs = dict(Connection.objects.filter(team=world.team).values_list("kind", "pk"))
    launch, search = f"experiments/{own}/launch/", {"example": "pi", "models": ["tuner"], "confirm": True}
    requests = [
        (launch, {"model": "any", "connection": theirs["openai"]}, "no model connection"),
        (launch, {"model": "tuner", "start_from": f"{run}:0"}, "has no run"),
        (launch, {"backend": "famou", "connection": theirs["famou"]}, "no Famou connection"),
        ("groups/", {"experiment": experiment, "models": "tuner", "confirm": True}, ""),
        (f"runs/{own_run.pk}/rescorings/", {"experiment": str(experiment)}, "has no experiment"),
        ("searches/", {**search, "start_from": f"{run}:0"}, "has no run"),
        ("searches/", {**search, "models": ["any"], "connection": theirs["openai"]}, "no model connection"),
        ("searches/", {"like_run": run}, "team"),
        ("searches/", {"from_run": run}, "team"),
        ("searches/evaluators/", {"station": theirs["magnus"]}, "no connection"),
    ]
    client = client_for(outsider)
    before = everything_stored()

    for path, fields, reason in requests:
        response = client.post(f"/api/v1/{path}", fields, "application/json")

        assert response.status_code in (400, 403, 404), (path, fields, response.text)
        assert reason in response.json()["msg"], (path, fields)
        assert KEY not in response.text
        assert PRIVATE not in response.text
    assert everything_stored() == before
