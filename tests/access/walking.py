"""Finding every URL, and sending requests to it."""

import contextlib
import importlib
import pkgutil

from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from portal.services import accounts
from runs.models import Run
from runs.registries import allowed_actions, tabs_of
from tests import access


def every_url(patterns=None, namespace="", inherited=()):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        parameters = (*inherited, *entry.pattern.regex.groupindex)
        if isinstance(entry, URLResolver):
            yield from every_url(
                entry.url_patterns, f"{entry.namespace}:" if entry.namespace else namespace, parameters
            )
        elif entry.name:
            yield namespace + entry.name, parameters, entry.callback


PARAMETERS = {name: parameters for name, parameters, _ in every_url()}


def new_world(team, owner, site_admin):
    world = access.World(team, owner, site_admin)
    for module in pkgutil.iter_modules(access.__path__):
        if module.name.startswith("rows_"):
            importlib.import_module(f"{access.__name__}.{module.name}").add(world)
    return world


def client_for(user):
    """Signed in both ways: by a session for pages, and by a token for the API."""
    if user is None:
        return Client()
    client = Client(headers={"Authorization": f"Bearer {accounts.create_token(actor=user, name='walk')[1]}"})
    client.force_login(user)
    return client


def send(client, world, name, method, data=None):
    url = world.url(name, PARAMETERS[name])
    has_file = any(map(callable, (data or {}).values()))
    data = {key: value() if callable(value) else value for key, value in (data or {}).items()}
    if method == "get":
        return client.get(url)
    if method == "post" and (has_file or not url.startswith("/api/")):
        return client.post(url, data)
    return getattr(client, method)(url, data, content_type="application/json")


@contextlib.contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def pages_of(world, client):
    """The address of each page, and of each run tab and action form once for every backend that has it."""
    paths = [world.url(name, parameters) for name, parameters in PARAMETERS.items() if "api-" not in name]
    of_runs = {}
    for run in Run.objects.order_by("-candidate_count", "pk"):
        for name in tabs_of(run):
            of_runs.setdefault(
                (name, name == "overview" and run.backend), reverse("run-tab", args=[run.pk, name])
            )
        for name in allowed_actions(run):
            of_runs.setdefault((name, run.backend), reverse("run-action", args=[run.pk, name]))
    for path in dict.fromkeys([*paths, *of_runs.values()]):
        with undone():
            response = client.get(path)
        assert response.status_code < 500, path
        is_download = "attachment" in response.get("Content-Disposition", "")
        if response.status_code == 200 and b"<html" in response.getvalue()[:500] and not is_download:
            yield path
