import pytest

from portal import leases
from portal.celery import SCHEDULER_LEASE, app
from portal.scheduler import Scheduler
from runs.ingest.models import Feed, Way


@pytest.fixture
def sent(db, monkeypatch):
    names = []
    app.loader.import_default_modules()
    monkeypatch.setattr(
        "celery.beat.Scheduler.apply_async", lambda self, entry, **_: names.append(entry.name)
    )
    return names


def test_it_sweeps_as_it_starts_and_shows_that_it_is_alive(sent):
    Scheduler(app)

    assert sent == ["sweep"]
    assert leases.held_names(SCHEDULER_LEASE)


def test_folders_are_scanned_only_while_one_is_followed(sent, team, owner):
    scheduler = Scheduler(app)
    scheduler.apply_entry(scheduler.schedule["scan"])
    assert "scan" not in sent

    Feed.objects.create(team=team, created_by=owner, way=Way.FOLDER, followed=True, location="/runs")
    scheduler.apply_entry(scheduler.schedule["scan"])
    assert "scan" in sent
