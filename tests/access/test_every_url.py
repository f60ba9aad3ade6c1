import pytest
from django.apps import apps

from tests.access import KEY, PRIVATE
from tests.access.walking import PARAMETERS, client_for, every_url, send, undone

PUBLIC = {"healthz", "readyz", "api-schema", "api-docs", "admin:login"}
METHODS = ("get", "post", "put", "patch", "delete")
# Changes that touch only the caller's own account, store nothing, or call another server.
NEED_NO_SAMPLE_REQUEST = {"api-token-list", "api-experiment-wanted", "api-connection-test"}
NEED_NO_SAMPLE_REQUEST |= {"api-search-adopt", "api-search-evaluators", "api-search-register"}
NEED_NO_SAMPLE_REQUEST |= {"api-team-join"}  # open to outsiders by design: see test_invitations.py
NEED_NO_SAMPLE_REQUEST |= {"api-famou-account", "api-famou-experiments", "api-famou-run-turn"}
NEED_NO_SAMPLE_REQUEST |= {"api-destination-test"}


def everything_stored():
    ours = [model for model in apps.get_models() if not model.__module__.startswith(("django.", "axes."))]
    return {model: list(model._base_manager.order_by("pk").values_list()) for model in ours}


@pytest.mark.parametrize("who", ["anonymous", "outsider", "viewer"])
def test_no_url_shows_or_changes_what_it_should_not(who, world, request):
    client = client_for(None if who == "anonymous" else request.getfixturevalue(who))
    before = everything_stored()
    visits = [(name, method, {}) for name in PARAMETERS if name != "admin:logout" for method in METHODS]

    for name, method, data in visits + world.writes:
        response = send(client, world, name, method, data)
        seen, body = (name, method, response.status_code), response.getvalue().decode(errors="replace")

        assert response.status_code < 500, seen
        assert KEY not in body, seen
        if who != "viewer":
            assert PRIVATE not in body, seen
        if who == "anonymous" and name not in PUBLIC:
            assert response.status_code in (401, 405) or response.url.startswith("/login/"), seen
        if who == "outsider" and "pk" in PARAMETERS[name]:
            assert response.status_code in (403, 404, 405), seen
    assert everything_stored() == before


def test_the_walk_reaches_real_rows(world, site_admin):
    client = client_for(site_admin)

    for name, parameters in PARAMETERS.items():
        if "pk" in parameters:
            response = send(client, world, name, "get")
            assert response.status_code in (200, 302, 405), name
            assert KEY.encode() not in response.getvalue(), name


def test_each_sample_request_changes_something_and_is_audited(world, site_admin):
    client = client_for(site_admin)
    audit = apps.get_model("portal.AuditEntry").objects
    before = audit.count()

    for name, method, data in world.writes:
        with undone():
            response = send(client, world, name, method, data)
            assert response.status_code in (200, 201, 202, 204, 302), (name, response.getvalue()[-500:])
            assert audit.count() > before, name


def test_every_endpoint_that_writes_has_a_sample_request(world):
    writing = {
        (name, method)
        for name, _, view in every_url()
        for method in getattr(view, "actions", ())
        if method in METHODS[1:] and name not in NEED_NO_SAMPLE_REQUEST
    }

    assert writing - {(name, method) for name, method, _ in world.writes} == set()
