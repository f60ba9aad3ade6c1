import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.ingest.pipeline import import_folder
from runs.models import Run
from runs.registries import tabs_of
from tests.ideasearch.conftest import SEARCH, look


@pytest.fixture
def browsing(client, member):
    client.force_login(member)
    return client


def test_a_heavy_search_with_a_keys_file_needs_a_yes_and_shows_no_key(browsing, connected, station):
    keys = json.dumps({"模型": [{"api_key": "key-from-file", "base_url": f"{station.url}/v1", "model": "m"}]})
    fields = {
        **SEARCH,
        "backend": "magnus",
        "models": "模型",
        "evaluator_blueprint_id": "pi-eval",
        "cycles": 40,
    }

    def send(**more):
        file = SimpleUploadedFile("api_keys.json", keys.encode("utf-8-sig"))
        return browsing.post("/searches/new/", {**fields, "api_keys": file, **more})

    asked = send().text
    assert "1,200 model calls" in asked
    assert "Choose the keys file again" in asked
    assert "key-from-file" not in asked
    assert not Run.objects.exists()

    assert send(confirm="true").url == Run.objects.get().get_absolute_url()


def test_a_failed_search_can_be_edited_and_shows_its_traceback_as_text(browsing, on_magnus, station):
    run = look(on_magnus())
    vars(station.searches[0]).update(status="Failed", log="Traceback (most recent call last):\n<b>Oops\n")
    look(run)

    assert "&lt;b&gt;Oops" in browsing.get(f"/runs/{run.pk}/station/").text
    assert "Approximate pi." in browsing.get(f"/searches/new/?like_run={run.pk}").text


def test_a_job_is_adopted_and_a_blueprint_registered_from_their_pages(browsing, connected, station):
    job = station.add_job("[Blueprint] IdeaSearch")

    adopted = browsing.post("/searches/adopt/", {"job_id": job.id})
    browsing.post("/searches/evaluators/new/", {"blueprint_id": "mine", "evaluator": "evaluate = len"})

    assert job.id in browsing.get(adopted.url).text
    assert 'value="mine"' in browsing.get("/searches/evaluators/").text


def test_every_tab_of_an_imported_search_opens(browsing, pi, team, member):
    [run] = import_folder(pi, team=team, actor=member)

    pages = {name: browsing.get(f"/runs/{run.pk}/{name}/") for name in tabs_of(run)}

    assert {page.status_code for page in pages.values()} == {200}
    assert "Deepseek_V3(T=1.00)" in pages["search"].text
    assert "Distributed interaction count" in pages["diary"].text
