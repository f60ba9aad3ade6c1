import hashlib
import io
import itertools

from django.apps import apps
from django.core.files.storage import default_storage
from django.utils import timezone

from experiments import services as experiments
from experiments.launchers import launchers
from ideasearch import bundled
from portal import blobs, discards
from portal.models import ApprovedAddress, AuditEntry, Connection, DiscardedFile
from runs import services as runs
from runs.finding import index, notes
from runs.ingest.pipeline import import_folder
from runs.models import Run
from runs.recorder import add_artifact
from runs.upkeep import purging
from runs.upkeep.services import delete_runs
from tests.factories import add_candidates

OUTLIVE_A_RUN = {"AuditEntry", "DiscardedFile", "Feed", "Dismissal", "Session"}
NOWHERE = "http://127.0.0.1:9/v1"  # no worker runs here, so nothing calls it


def census():
    counts = {model: model._base_manager.count() for model in apps.get_models()}
    return {
        model._meta.label: count for model, count in counts.items() if model.__name__ not in OUTLIVE_A_RUN
    }


def delete(client, run, **query):
    return client.delete(f"/api/v1/runs/{run.pk}/", query_params=query)


def an_hour_later():
    DiscardedFile.objects.update(due_at=timezone.now().replace(year=2020))
    purging.purge()


def is_stored(content):
    return default_storage.exists(blobs.name_of(hashlib.sha256(content).hexdigest()))


def test_a_delete_needs_a_yes_and_hides_the_run_at_once(client, run, owner):
    add_candidates(run, [1.0])
    client.force_login(owner)

    refusal = delete(client, run).json()
    assert delete(client, run, dry_run="true", confirm="true").json()["candidates"] == 1
    assert "for good" in refusal["question"]
    assert delete(client, run, confirm=refusal["seal"]).status_code == 204

    assert client.get(f"/runs/{run.pk}/").status_code == 404
    assert client.get("/api/v1/runs/?archived=any").json()["count"] == 0
    assert AuditEntry.objects.get().target == f"run {run.pk} (A run)"


def test_opening_the_page_deletes_nothing_whatever_its_address_says(client, run, owner):
    client.force_login(owner)
    seal = client.get(f"/runs/delete/?runs={run.pk}").context["unconfirmed"].seal

    client.get(f"/runs/delete/?runs={run.pk}&confirm={seal}")

    assert not Run.objects.get().deleted


def test_a_member_deletes_only_their_own_runs_and_none_that_is_active(client, run, team, member):
    version = experiments.copy_example(actor=member, team=team, example="template")
    client.force_login(member)
    before = census()
    own = experiments.launch(
        actor=member, version=version, launcher=launchers["fleet"], name="", options={"model": "tuner"}
    )

    assert delete(client, run, confirm="true").status_code == 403
    assert "Cancel it first" in delete(client, own, confirm="true").json()["msg"]
    runs.act(actor=member, run=own, name="cancel", values={}, confirmed=True)
    assert delete(client, own, confirm="true").status_code == 204

    an_hour_later()
    assert census() == before


def test_a_text_search_takes_its_evaluator_with_it(client, team, member):
    client.force_login(member)
    before, fields = census(), {"example": "pi", "models": ["tuner"], "confirm": True}
    run = Run.objects.get(pk=client.post("/api/v1/searches/", fields, "application/json").json()["id"])
    add_candidates(run, [1.0])
    assert b"initial_ideas.txt" in client.get(f"/api/v1/runs/{run.pk}/winner/").getvalue()
    runs.act(actor=member, run=run, name="cancel", values={}, confirmed=True)

    delete(client, run, confirm="true")
    purging.purge()

    assert census() == before
    assert DiscardedFile.objects.get().name.endswith(
        blobs.put(io.BytesIO(bundled.example("pi")["evaluator"].encode()))[0]
    )


def test_a_key_that_came_with_a_launch_goes_with_the_last_run_that_uses_it(client, team, member):
    def search(**fields):
        answer = client.post("/api/v1/searches/", fields | {"confirm": True}, "application/json")
        assert answer.status_code == 201, answer.text
        run = Run.objects.get(pk=answer.json()["id"])
        runs.act(actor=member, run=run, name="cancel", values={}, confirmed=True)
        return run

    client.force_login(member)
    ApprovedAddress.objects.create(address=NOWHERE, approved_by=member)
    first = search(example="pi", models=["a-model"], base_url=NOWHERE, api_key="a-key")
    left = []

    for run in (first, search(like_run=first.pk)):
        delete(client, run, confirm="true")
        purging.purge()
        left.append([connection.decrypt_key() for connection in Connection.objects.all()])

    assert left == [["a-key"], []]


def test_a_deleted_run_leaves_its_experiments_pages_at_once(client, team, member):
    version = experiments.copy_example(actor=member, team=team, example="template")
    run = experiments.launch(
        actor=member,
        version=version,
        launcher=launchers["fleet"],
        name="Unwanted",
        options={"model": "tuner"},
    )
    runs.act(actor=member, run=run, name="cancel", values={}, confirmed=True)
    client.force_login(member)
    pages = [
        version.experiment.get_absolute_url(),
        f"/api/v1/experiments/{version.experiment_id}/leaderboard/",
    ]
    assert all("Unwanted" in client.get(path).text for path in pages)

    delete(client, run, confirm="true")

    assert not any("Unwanted" in client.get(path).text for path in pages)


def test_every_formats_rows_go_and_no_other_runs(shared, team, owner, run):
    add_candidates(run, [1.0, 2.0])
    before = census()
    imported = import_folder(shared / "samples", team=team, actor=owner)
    assert len({each.backend for each in imported}) >= 4

    delete_runs(actor=owner, runs=imported, confirmed=True)
    for each in imported:
        list(purging.steps(each))

    assert census() == before
    assert import_folder(shared / "samples", team=team, actor=owner) == []


def test_a_delete_that_is_cut_off_after_every_step_still_ends(run, team, owner, monkeypatch):
    monkeypatch.setattr(purging, "AT_ONCE", 7)
    monkeypatch.setattr(index, "BLOCK", 8)
    before = census()
    doomed = Run.objects.create(team=team, name="Doomed", backend="b")
    add_candidates(doomed, [1.0] * 20)
    notes.annotate(actor=owner, run=doomed, candidate=doomed.candidates.first(), changes={"starred": True})
    index.catch_up()
    delete_runs(actor=owner, runs=[doomed], confirmed=True)

    left = []
    while Run.objects.filter(pk=doomed.pk).exists():
        left.append(doomed.candidates.count())
        next(purging.steps(doomed), None)

    assert max(a - b for a, b in itertools.pairwise(left)) == 7
    assert census() == before


def test_only_files_that_nothing_else_uses_are_freed(run, team, owner):
    version = experiments.copy_example(actor=owner, team=team, example="template")
    own, shared, seed = f"own {timezone.now()}".encode(), b"shared", version.text("init.py").encode()
    add_artifact(Run.objects.create(team=team, name="Other", backend="b").pk, "a", io.BytesIO(shared))
    for number, content in enumerate((own, shared, seed)):
        add_artifact(run.pk, str(number), io.BytesIO(content))

    delete_runs(actor=owner, runs=[run], confirmed=True)
    purging.purge()
    assert is_stored(own)
    an_hour_later()

    assert [is_stored(content) for content in (own, shared, seed)] == [False, True, True]
    assert not DiscardedFile.objects.exists()


def test_a_file_that_an_upload_has_just_stored_again_is_not_freed(db):
    content = f"racing {timezone.now()}".encode()
    discards.discard([blobs.name_of(blobs.put(io.BytesIO(content))[0])])
    DiscardedFile.objects.update(due_at=timezone.now().replace(year=2020))

    blobs.put(io.BytesIO(content))  # and its row is not committed yet
    purging.purge()

    assert is_stored(content)
