import json
import re
from html import unescape
from urllib.parse import urljoin

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factor_agent.conftest import edit_lines

TABS = ["factors", "trials", "rounds", "family", "llm", "memory", "setup"]
SHARED_PAGES = ("download", "overview", "candidates", "log", "source")
MARKUP = "</pre></title></svg><script>alert('因子')</script>\x00\ud83d"


def crawl(client, run, skipping=SHARED_PAGES):
    """Follows the links of a run's pages, one for each shape of address. Returns the pages by address."""
    waiting, pages, shapes = [f"/runs/{run.pk}/", "/factor-agent/"], {}, set()
    while waiting:
        address = waiting.pop()
        if (shape := re.sub(r"\d+|=[^&]*", "#", address)) in shapes:
            continue
        shapes.add(shape)
        response = client.get(address)
        assert response.status_code == 200, address
        if "attachment" in response.get("Content-Disposition", ""):
            continue  # saved, and never shown
        pages[address] = response.getvalue().decode(errors="replace")
        links = [
            urljoin(address, unescape(link)).partition("#")[0]
            for link in re.findall(r'href="(.*?)"', pages[address])
        ]
        inside = [link for link in links if link.startswith(f"/runs/{run.pk}/")]
        waiting += [link for link in inside if link.split("/")[3] not in skipping]
    return pages


# The running scenario is crawled below, with markup in its texts.
@pytest.mark.parametrize("scenario", ["finished", "crashed", "resumed", "old", "later"])
def test_every_kind_of_link_leads_to_a_page(scenario, written, ingest, client):
    run = ingest(written(scenario))

    pages = crawl(client, run)

    assert {f"/runs/{run.pk}/{tab}/" for tab in TABS} <= set(pages)
    assert any(re.search(r"/trials/T\d", address) for address in pages)
    assert any(re.search(r"/llm/\d", address) for address in pages)


def test_a_run_of_only_an_empty_snapshot_has_every_tab(tmp_path, ingest, client):
    (tmp_path / "snapshot.json").write_text("{}")

    pages = crawl(client, run := ingest(tmp_path))

    assert "No round has begun" in pages[f"/runs/{run.pk}/rounds/"]
    assert not run.damage.exists()


def test_a_run_opens_on_its_verdict(written, ingest, client):
    assert "The factors improve the model." in client.get(ingest(written()).get_absolute_url()).text


def test_text_from_models_stays_text(written, ingest, client):
    def marked(value, key=""):
        if isinstance(value, dict):
            return {name: marked(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [marked(item, key) for item in value]
        free = "description hypothesis code direction mechanism_type reasons reason nearest model text prompt"
        return value + MARKUP if isinstance(value, str) and key in free.split() else value

    folder = written("running")
    for name in ("ledger.jsonl", "events.jsonl"):
        edit_lines(folder / name, lambda _, line: line.update(marked(line)))
    for path in (folder / "llm_log").iterdir():
        path.write_text(json.dumps(marked(json.loads(path.read_text()))))
    for name in ("memory/round_03.md", "config/open-1.yaml"):
        (folder / name).write_text(MARKUP[:-2])

    pages = crawl(client, run := ingest(folder), skipping=["download"])

    assert not run.damage.exists()
    assert [address for address, text in pages.items() if "<script>alert" in text] == []
    assert [tab for tab in TABS if "因子" not in pages[f"/runs/{run.pk}/{tab}/"]] == []


def test_a_longer_run_takes_no_more_queries(written, ingest, client):
    def queries(run):
        counts = {}
        for path in [*TABS, "trials/T1-01", "llm/2", "factors/selection", "factors/refusals"]:
            with CaptureQueriesContext(connection) as captured:
                assert client.get(f"/runs/{run.pk}/{path}/").status_code == 200
            counts[path] = len(captured)
        return counts

    short, long = queries(ingest(written())), queries(ingest(written(name="long", rounds=7, slots=12)))

    assert [path for path in short if long[path] > short[path] + 1] == []


def test_a_bad_filter_is_refused_by_name(written, ingest, client):
    response = client.get(f"/runs/{ingest(written()).pk}/trials/?round=many")

    assert (response.status_code, "round: Enter a whole number" in response.text) == (400, True)


def test_a_forced_holdout_is_shown_with_the_verdict_of_the_first_look(written, ingest, client):
    assert "its verdict is <b>does not improve</b>" in client.get(ingest(written()).get_absolute_url()).text


def test_a_selection_too_long_to_paste_is_a_download(written, ingest, client, api, monkeypatch):
    monkeypatch.setattr("runs.factor_agent.pages.MOST_FACTORS_TO_PASTE", 1)
    run = ingest(written())
    address = f"/runs/{run.pk}/factors/selection/"

    page = client.get(address, {"without": "T1-01"}).text
    [link] = re.findall(r'href="(.*?)">Download selection.py', page)

    assert "acceptance.validate" not in page
    saved = client.get(address + unescape(link)).getvalue().decode()
    assert saved == api(run, "selection/", without="T1-01")["snippet"]


def test_what_no_call_reported_is_not_shown_as_zero(written, ingest, client, api):
    folder = written()
    edit_lines(folder / "events.jsonl", lambda _, event: event.update(truncated=None, input_tokens=None))

    page = client.get(f"/runs/{(run := ingest(folder)).pk}/llm/").text

    assert api(run, "tokens/")["total"]["truncated"] is None
    assert "Truncation not reported" in page
    assert "Round 1: — in" in page
