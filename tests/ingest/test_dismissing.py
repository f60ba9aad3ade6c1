"""A deleted run stays deleted while its folder is followed."""

from contextlib import suppress

import pytest
from django.core.files.storage import default_storage

from portal.errors import NetworkError
from runs.ingest import draining, scanning, services
from runs.ingest.models import Piece
from runs.ingest.sending import Mirror
from runs.models import Run
from runs.upkeep import purging
from runs.upkeep.services import delete_runs
from tests.ingest.conftest import append, trial
from tests.runs.test_deleting import an_hour_later


def test_a_root_folder_brings_it_back_only_when_added_again(folder, team, site_admin):
    def follow():
        scanning.search(feed)
        draining.drain()
        return list(Run.visible_to(site_admin))

    feed = services.add_root(actor=site_admin, team=team, path=str(folder.parent))
    delete_runs(actor=site_admin, runs=follow(), confirmed=True)
    append(folder / "trials.jsonl", trial("a", 1))

    assert follow() == []
    purging.purge()
    assert follow() == list(Run.objects.all()) == []
    services.add_root(actor=site_admin, team=team, path=str(folder.parent))
    assert [run.candidate_count for run in follow()] == [1]


@pytest.mark.parametrize("purged_first", [False, True])
def test_a_sender_leaves_it_out_and_carries_on(folder, wire, member, purged_first):
    def send(mirror):
        for _ in range(3):
            with suppress(NetworkError):  # which the command tries again
                list(mirror.sync(files=True))
            draining.drain()
        return mirror

    mirror = send(Mirror(wire.client, folder.parent, None, may_be_empty=False))
    bundle = Piece.objects.get().bundle
    delete_runs(actor=member, runs=list(Run.objects.all()), confirmed=True)
    append(folder / "trials.jsonl", trial("a", 1))

    if not purged_first:
        send(mirror)
    purging.purge()
    an_hour_later()
    send(mirror)
    inner = send(Mirror(wire.client, folder, None, may_be_empty=False))

    assert (mirror.runs, list(mirror.dismissed), list(inner.dismissed)) == ({}, ["first"], [""])
    assert not Run.objects.exists()
    assert not default_storage.exists(bundle)
    send(Mirror(wire.client, folder, None, may_be_empty=False, again=True))
    assert Run.objects.get().candidate_count == 1
