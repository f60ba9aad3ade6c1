"""Root folders and mirrors over time, with the workers' steps taken by the test."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from portal import limits
from portal.errors import InvalidArgumentError, NotAllowedError
from runs.ingest import draining, scanning, services
from runs.ingest.contract import Liveness, Process, readers
from runs.ingest.folders import DiskFolder
from runs.ingest.layouts import survey
from runs.ingest.models import Origin, Piece
from runs.ingest.sending import Mirror
from runs.models import Run
from tests.ingest import toy
from tests.ingest.conftest import Wire, append, trial
from tests.ingest.peers import checkpoint, program


@pytest.fixture
def follow(folder, team, site_admin):
    feed = services.add_root(actor=site_admin, team=team, path=str(folder.parent))

    def follow():
        scanning.search(feed)
        draining.drain()
        return Run.objects.filter(name="first").latest("pk")

    return follow


@pytest.fixture
def mirror(folder, wire):
    return Mirror(wire.client, folder.parent, None, may_be_empty=False)


def send(mirror):
    """Returns the bytes sent. The second round tells of the process that the first reading found."""
    sent = 0
    for _ in range(2):
        sent += sum(mirror.sync(files=True))
        draining.drain()
    return sent


@pytest.fixture
def writer(folder):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        named = {"host": socket.gethostname(), "pid": process.pid, "seen_at": time.time() + 5}
        (folder / "toy.json").write_text(json.dumps({"writer": named}))
        yield process


def test_a_vanished_folder_keeps_its_run_and_carries_on_when_it_returns(
    folder, follow, tmp_path, client, member
):
    append(folder / "trials.jsonl", trial("a", 1))
    follow()
    folder.rename(tmp_path / "away")

    run = follow()
    client.force_login(member)
    assert run.candidate_count == 1
    assert "Its folder is gone" in client.get(run.get_absolute_url()).text

    (tmp_path / "away").rename(folder)
    append(folder / "trials.jsonl", trial("b", 1))
    assert follow().candidate_count == 2


@pytest.fixture(params=["root", "mirror"])
def bring(request, folder, db):
    """Brings the runs around `folder` up to date in one of the two ways."""

    def bring():
        if request.param == "root":
            request.getfixturevalue("follow")()
        else:
            send(request.getfixturevalue("mirror"))
        return list(Run.objects.order_by("pk"))

    return bring


def test_a_run_that_is_replaced_is_kept_beside_its_successors(folder, bring, monkeypatch):
    monkeypatch.setattr("runs.ingest.sending.SEARCH_SECONDS", 0)
    append(folder / "trials.jsonl", trial("a", 9))
    bring()
    for name, score in [("one", 5), ("two", 2)]:
        shutil.rmtree(folder)
        checkpoint(folder, 1, program(name, score, 0))
        bring()
    checkpoint(folder, 2, program("three", 3, 1, parent_id="two"))

    found = [(run.backend, run.candidate_count, run.best_score, run.origin.replaced) for run in bring()]

    assert found == [("toy", 1, 9, True), ("openevolve", 1, 5, True), ("openevolve", 2, 3, False)]


def test_a_subfolder_that_cannot_be_entered_is_reported_until_it_can(folder, bring, tmp_path):
    (folder / "calls/1.json").write_text('{"tokens": 5}')
    bring()
    (folder / "calls").symlink_to((folder / "calls").rename(tmp_path / "outside"))

    [run] = bring()
    assert (run.call_count, run.damage.get().path) == (0, "calls/")

    (folder / "calls").unlink()
    (tmp_path / "outside").rename(folder / "calls")
    [run] = bring()
    assert (run.call_count, run.damage.count()) == (1, 0)


@pytest.mark.parametrize("mode", [0o000, 0o444, 0o111])
def test_a_folder_without_permission_is_named(mode):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        Path(scratch, "calls").mkdir(mode)
        os.seteuid(user or 65534)  # root may enter anything
        try:
            barriers = toy.READER.layout.barriers(DiskFolder(scratch))
            _, left_out = survey(DiskFolder(scratch), {})
        finally:
            os.seteuid(user)

    assert barriers == {"calls": "Permission denied"}
    assert left_out == ["The folder 'calls' is left out: Permission denied."]


def test_a_run_that_may_be_live_is_looked_at_between_searches(folder, follow, monkeypatch):
    monkeypatch.setattr("runs.ingest.scanning.LATEST_WATCHED", 1)
    monkeypatch.setattr("runs.ingest.scanning.SEARCH_INTERVAL", timedelta(hours=1))
    shutil.copytree(folder, folder.with_name("second"))
    follow()
    append(folder / "trials.jsonl", trial("a", 1))

    scanning.scan()
    draining.drain()

    assert Run.objects.get(name="first").candidate_count == 1


def test_a_run_sent_from_its_own_folder_is_the_one_sent_from_around_it(
    folder, mirror, wire, owner, monkeypatch
):
    monkeypatch.setattr("runs.ingest.folders.SETTLING_SECONDS", 0)
    send(mirror)
    append(folder / "trials.jsonl", trial("a", 1))

    send(inner := Mirror(wire.client, folder, None, may_be_empty=False))

    assert (Run.objects.get().candidate_count, inner.runs[""].settled) == (1, True)
    send(Mirror(Wire(owner).client, folder, None, may_be_empty=False))
    assert Run.objects.count() == 2


def test_a_reader_that_fails_on_one_run_hides_no_other(folder, follow, monkeypatch):
    def read(reading):
        assert not reading.folder.stat("poison")
        return toy.read(reading)

    monkeypatch.setitem(readers._items, "toy", replace(toy.READER, read=read))
    append(folder / "trials.jsonl", trial("a", 1))
    (shutil.copytree(folder, folder.with_name("broken")) / "poison").touch()

    assert follow().candidate_count == 1
    assert "AssertionError" in Origin.objects.get(path="broken").problem


def test_a_run_inside_another_is_found(folder, follow):
    shutil.copytree(folder, folder / "retry")

    follow()

    assert sorted(Run.objects.values_list("name", flat=True)) == ["first", "first/retry"]


def test_a_run_that_stands_still_is_not_read_again(folder, follow, monkeypatch):
    monkeypatch.setattr("runs.ingest.folders.SETTLING_SECONDS", 0)

    assert follow().revision == follow().revision


def test_a_first_reading_shows_its_progress(folder, follow, monkeypatch):
    seen = []

    def read(reading):
        for chunk in reading.tail("trials.jsonl"):
            with reading.commit(chunk):
                pass
            seen.append(Origin.objects.get().percent_read)
        return toy.read(reading)

    monkeypatch.setitem(readers._items, "toy", replace(toy.READER, read=read))
    monkeypatch.setattr("runs.ingest.tails.BLOCK", 1)
    append(folder / "trials.jsonl", trial("a", 1), trial("b", 1))

    assert follow().origin.percent_read is None
    assert seen == [48, 97]


def test_a_run_over_the_limit_is_refused_by_name(folder, follow, mirror, monkeypatch):
    monkeypatch.setenv("SKERRY_MAX_IMPORT_BYTES", "10")
    append(folder / "trials.jsonl", trial("a", 1))

    assert "SKERRY_MAX_IMPORT_BYTES" in follow().origin.problem
    assert send(mirror) == 0
    assert "SKERRY_MAX_IMPORT_BYTES" in mirror.runs["first"].problem


def test_the_death_of_the_writer_is_noticed_without_a_change_of_files(follow, writer, monkeypatch):
    monkeypatch.setattr("runs.ingest.folders.SETTLING_SECONDS", 0)
    assert follow().state == "running"

    writer.communicate()

    assert follow().state == "failed"


def test_a_reused_process_id_or_another_host_is_not_taken_for_the_writer():
    assert Process(socket.gethostname(), os.getpid(), seen_at=0).look() == Liveness.GONE
    assert Process("another", os.getpid(), seen_at=time.time()).look() == Liveness.UNKNOWN


def test_the_sender_reports_the_writer_and_its_silence_means_unknown(mirror, writer):
    send(mirror)
    assert Run.objects.get().state == "running"

    Origin.objects.update(heard_at=timezone.now() - timedelta(hours=1))
    draining.sweep()
    draining.drain()
    assert Run.objects.get().state == "unknown"

    writer.communicate()
    send(mirror)
    assert Run.objects.get().state == "failed"


def test_only_what_changed_is_sent_even_by_a_new_sender(folder, mirror, wire):
    append(folder / "trials.jsonl", trial("a", 1))
    (folder / "private.env").write_text("not part of the format")
    assert send(mirror) == len(b"{}" + trial("a", 1))

    append(folder / "trials.jsonl", trial("b", 2))
    (folder / "toy.json").touch()

    assert send(Mirror(wire.client, folder.parent, None, may_be_empty=False)) == len(trial("b", 2))
    assert Run.objects.get().best_score == 2


def test_a_replaced_file_gives_up_its_storage(folder, mirror):
    send(mirror)
    bundle = Piece.objects.get().bundle
    (folder / "toy.json").write_text("{ }")

    send(mirror)

    assert not default_storage.exists(bundle)


def test_a_link_is_not_sent_and_is_reported(folder, mirror, tmp_path):
    append(tmp_path / "outside", trial("a", 1))
    (folder / "trials.jsonl").symlink_to(tmp_path / "outside")

    assert send(mirror) == len(b"{}")
    assert "link" in Run.objects.get().damage.get().message


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"path": "../toy.json"}, "must be relative"),
        ({"offset": 7}, "does not continue"),
        ({"checksum": 7}, "does not continue"),
        ({"size": 7}, "not as long"),
    ],
)
def test_a_bad_part_changes_nothing(mirror, wire, part, cause):
    send(mirror)
    url = f"sources/{Run.objects.get().pk}/files/"
    before = wire.client.get(url)

    with pytest.raises(InvalidArgumentError, match=cause):
        wire.client.post(url, parts=[{"path": "toy.json", "size": 0, "checksum": 0, **part}])

    assert wire.client.get(url) == before


def test_a_teammate_cannot_write_into_anothers_mirror(mirror, owner):
    send(mirror)

    with pytest.raises(NotAllowedError, match="Only member"):
        Wire(owner).client.post(f"sources/{Run.objects.get().pk}/files/", removed=["toy.json"])


def test_only_a_site_administrator_registers_a_root(team, owner, tmp_path):
    with pytest.raises(NotAllowedError):
        services.add_root(actor=owner, team=team, path=str(tmp_path))


def test_a_root_inside_another_is_refused(follow, folder, team, site_admin):
    with pytest.raises(InvalidArgumentError, match="twice"):
        services.add_root(actor=site_admin, team=team, path=str(folder))


@pytest.mark.parametrize(
    ("url", "size", "setting"),
    [
        ("/imports/new/", 2, "FOLDER"),
        ("/api/v1/imports/archives/", 2, None),
        ("/api/v1/imports/archives/", 30, "IMPORT"),
    ],
)
def test_a_large_upload_is_let_through_only_where_the_sender_is_known_first(client, db, url, size, setting):
    response = client.post(url, b"", content_type="application/zip", CONTENT_LENGTH=size * limits.GB)

    assert response.status_code == (413 if setting else 401)
    assert not setting or f"SKERRY_MAX_{setting}_BYTES" in response.json()["msg"]
