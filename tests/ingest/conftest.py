import json

import httpx
import pytest
from django.test import Client as DjangoClient

from portal.cli.client import Client
from portal.services import accounts
from runs.ingest.contract import readers
from runs.ingest.pipeline import import_folder
from tests.ingest import toy


@pytest.fixture
def toy_format(monkeypatch):
    monkeypatch.setitem(readers._items, "toy", toy.READER)


@pytest.fixture
def folder(tmp_path, toy_format):
    """An empty run of the toy format."""
    folder = tmp_path / "runs" / "first"
    (folder / "calls").mkdir(parents=True)
    (folder / "toy.json").write_text("{}")
    return folder


@pytest.fixture
def ingest(team, member):
    return lambda path: import_folder(path, team=team, actor=member)


def trial(key, score, *parents):
    return json.dumps({"id": key, "score": score, "parents": parents}).encode() + b"\n"


def append(path, *data):
    with path.open("ab") as file:
        file.write(b"".join(data))


class Wire(httpx.BaseTransport):
    """Carries the command line's requests to the API in this process, and can lose one or its reply."""

    def __init__(self, user):
        self.client = Client(
            "http://localhost", accounts.create_token(actor=user, name="t")[1], transport=self
        )
        self.drop_in = None
        self._django = DjangoClient()

    def handle_request(self, request):
        self._pass_or_drop()
        path, headers = request.url.raw_path.decode(), request.headers
        reply = self._django.generic(
            request.method,
            path,
            request.read(),
            headers.get("Content-Type"),
            headers={"Authorization": headers["Authorization"]},
        )
        self._pass_or_drop()
        return httpx.Response(reply.status_code, headers=dict(reply.headers), content=reply.content)

    def _pass_or_drop(self):
        if self.drop_in == 0:
            self.drop_in = None
            raise httpx.ReadError("dropped")
        if self.drop_in:
            self.drop_in -= 1


@pytest.fixture
def wire(member):
    return Wire(member)
