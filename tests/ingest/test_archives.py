import io
import re
import zipfile

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.ingest import draining, services
from runs.models import Run
from tests.ingest.conftest import trial


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


@pytest.fixture
def upload(team, member, toy_format):
    return lambda data: services.upload_archive(
        actor=member, team=team, name="a.zip", content=io.BytesIO(data)
    )


def read(feed):
    draining.drain()
    feed.refresh_from_db()
    return feed


def test_a_run_uploaded_on_the_page_shows_its_damage(client, member, team, toy_format):
    client.force_login(member)
    file = SimpleUploadedFile("a.zip", zipped({"运行/toy.json": "{}", "运行/calls/<b>.json": "{"}))
    assert "/imports/new/" in client.get("/runs/new/").text

    feed_page = client.post("/imports/new/", {"file": file, "team": team.name}).url
    draining.drain()

    run_page = Run.objects.get(name="运行").get_absolute_url()
    assert run_page in client.get(feed_page).text
    assert "See which" in client.get(run_page).text
    assert re.search("&lt;b&gt;.json.*not valid JSON", client.get(f"{run_page}source/").text, re.DOTALL)


def test_an_archive_is_not_kept_once_read_and_gives_the_same_run_again(upload):
    archive, stored = zipped({"toy.json": "{}", "trials.jsonl": trial("a", 1)}), []
    for _ in range(2):
        stored += [upload(archive).upload, (feed := upload(archive)).upload]
        assert not read(feed).busy

    assert Run.objects.get().candidate_count == 1
    assert not any(map(default_storage.exists, stored))


def test_runs_in_folders_named_in_a_code_page_are_read_and_told_apart(upload):
    archive = zipped(
        {f"{name}/toy.json": "{}" for name in ("AAAA", "BBBB")} | {"BBBB/trials.jsonl": trial("a", 1)}
    )

    read(upload(archive.replace(b"AAAA", "运行".encode("gbk")).replace(b"BBBB", "结果".encode("gbk"))))

    assert sorted(Run.objects.values_list("candidate_count", flat=True)) == [0, 1]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.txt": ""}, "No run was found"),
        ({"../out": ""}, "leaves the folder"),
        ({f"{name}/toy.json": "{}".ljust(600) for name in "ab"}, "SKERRY_MAX_IMPORT_BYTES"),
    ],
)
def test_an_unusable_archive_says_why(upload, monkeypatch, files, cause):
    monkeypatch.setenv("SKERRY_MAX_IMPORT_BYTES", "1000")

    assert cause in read(upload(zipped(files))).problem
    assert not Run.objects.exists()
