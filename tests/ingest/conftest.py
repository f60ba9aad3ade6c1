import json

import pytest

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
