import functools
import io
import json
import tarfile

import pytest
from django.utils import timezone

from ideasearch import services
from ideasearch.forms import SearchForm
from ideasearch.magnus import backend
from ideasearch.models import StationJob
from portal.api.base import read_form
from portal.services import connections
from tests.fakes.magnus_station import MagnusStation

MODEL_KEY = "the-models-own-key"
SEARCH = {"prologue": "Approximate pi.", "epilogue": "One expression.", "initial_ideas": "3\r\n---\r\n22/7"}
VERDICT = json.dumps({"success": True, "best_score": 99.99997332358818, "best_idea": "355/113"})


@pytest.fixture
def station(monkeypatch, tmp_path):
    # Each client would spend longer on loading certificates, which loopback has no use for, than on its test.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with MagnusStation() as server:
        yield server


@pytest.fixture
def connected(team, site_admin, station):
    """The team has the station, and a model that nothing in these tests calls."""
    for kind, address, key, models in [
        ("magnus", station.url, station.token, []),
        ("openai", f"{station.url}/v1", MODEL_KEY, ["stub", "other"]),
    ]:
        connections.create_connection(
            actor=site_admin, team=team, kind=kind, name=kind, address=address, key=key, model_names=models
        )


def launch(actor, confirmed=False, **fields):
    return services.launch(actor=actor, values=read_form(SearchForm, fields), confirmed=confirmed)


@pytest.fixture
def on_magnus(member, connected):
    usual = {**SEARCH, "backend": "magnus", "models": ["stub"], "evaluator_blueprint_id": "pi-eval"}
    return lambda **fields: launch(member, **usual | fields)


def look(run, times=1):
    """What workers do each time the job is due."""
    for _ in range(times):
        for downloading in (False, True):
            StationJob.objects.filter(pk=run.pk).update(due_at=timezone.now())
            backend.advance(run.pk, downloading=downloading)
    run.refresh_from_db()
    return run


@pytest.fixture
def launched(on_magnus, station):
    run = look(on_magnus())
    return run, station.searches[0]


@pytest.fixture
def pi(shared):
    return shared / "samples" / "ideasearch" / "pi"


@pytest.fixture
def recorded(shared):
    folder = shared / "samples" / "magnus-replies"
    return lambda name: json.loads((folder / f"{name}.json").read_text("utf-8"))


@functools.cache
def packed(folder):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.add(folder, "database")
    return content.getvalue()


@pytest.fixture
def succeed(station, pi):
    """Ends a job as the sample search ended."""
    log = (pi / "database" / "log" / "diary.txt").read_text("utf-8")
    usual = {"archive": packed(pi / "database"), "log": log, "result": VERDICT}
    return lambda job, **changes: station.succeed(job, **usual | changes)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
