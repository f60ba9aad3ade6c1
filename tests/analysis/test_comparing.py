import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from experiments import leaderboard, services
from experiments.famou.models import CloudExperiment
from experiments.launchers import launchers
from experiments.models import Pin
from ideasearch.models import TextSearch
from runs.ingest.pipeline import import_folder
from runs.models import Run
from tests.analysis.conftest import add
from tests.ingest.peers import Shinka, checkpoint, program


@pytest.fixture
def experiment(team, member, client):
    client.force_login(member)
    return services.copy_example(actor=member, team=team, example="template", name="Tried").experiment


@pytest.fixture
def launch(experiment, member):
    def launch(score, edits=(), **options):
        for path in edits:
            experiment.refresh_from_db()
            text = experiment.version().text(path) + "# a new line\n"
            services.edit_file(actor=member, experiment=experiment, path=path, text=text, based_on=None)
        experiment.refresh_from_db()
        run = services.launch(
            actor=member,
            version=experiment.version(),
            launcher=launchers["fleet"],
            name="A run",
            options={"model": "tuner", "seed": 1, **options},
        )
        add(run, score, files={"init.py": f"x = {score}\n"})
        return run

    return launch


def compare(api, *runs, **query):
    return api("compare", runs=",".join(str(run.pk) for run in runs), **query)


def test_two_runs_differ_in_prompt_settings_and_winners(api, launch):
    first, second = launch(1), launch(2, ["prompt.md"], concurrency=3)

    found = compare(api, first, second)

    diffs = {text["title"]: text["diff"] for text in found["pair"]["texts"] if text["diff"]}
    assert list(diffs) == ["Prompt", "Search settings"]
    assert "+# a new line" in diffs["Prompt"]
    assert "+concurrency: 3" in diffs["Search settings"]
    assert "-x = 1\n+x = 2" in found["pair"]["winners_diff"]
    assert ([run["best"][-1]["score"] for run in found["runs"]], found["warnings"]) == ([1, 2], [])
    assert compare(api, first, second, a=second.pk)["pair"]["b"] == first.pk


def test_another_teams_run_cannot_be_slipped_in(client, launch, outsider):
    theirs = Run.objects.create(team=outsider.memberships.get().team, name="Secret", backend="any")

    response = client.get(f"/compare/?runs={launch(1).pk},{theirs.pk}")

    assert (response.status_code, "Secret" in response.text) == (404, False)


def test_the_leaderboard_spans_backends_and_warns_only_when_the_evaluator_differs(
    api, client, experiment, launch
):
    unscored, low = launch(None), launch(-1, ["prompt.md", "init.py", "config.yaml"])
    cloud = Run.objects.create(team=experiment.team, name="Cloud", backend="famou")
    Pin.objects.create(run=cloud, version=experiment.version(1))
    CloudExperiment.objects.create(run=cloud, prompt="Updated since")
    add(cloud, 5)
    path = f"experiments/{experiment.pk}/leaderboard"
    assert api(path)["warnings"] == []

    changed = launch(3, ["evaluator.py"])

    board = api(path)
    assert [(row["id"], row["rank"], row["version"], row["evaluator"]) for row in board["results"]] == [
        (cloud.pk, 1, 1, "A"),
        (changed.pk, 2, 5, "B"),
        (low.pk, 3, 4, "A"),
        (unscored.pk, None, 1, "A"),
    ]
    assert "2 different evaluators" in client.get(f"/{path}/").text
    texts = {text["title"]: text for text in compare(api, cloud, changed)["pair"]["texts"]}
    assert texts["Prompt"]["a"] == "Updated since"
    assert "+# a new line" in texts["Evaluator"]["diff"]


def test_a_later_page_of_the_leaderboard_is_judged_against_the_leader(api, experiment, launch, monkeypatch):
    monkeypatch.setattr("portal.pages.base.PAGE_SIZE", 1)
    launch(2)
    launch(1, ["evaluator.py"])

    board = leaderboard.Leaderboard(**api(f"experiments/{experiment.pk}/leaderboard", page=2))

    assert ([(row.rank, row.evaluator) for row in board.results], len(board.warnings)) == ([(2, "B")], 1)


def test_queries_do_not_grow_with_runs(client, experiment, launch):
    counts = []
    for more in (2, 3):
        for score in range(more):
            launch(score, ["evaluator.py"])
        ids = ",".join(str(run.pk) for run in Run.objects.all())
        with CaptureQueriesContext(connection) as queries:
            assert client.get(f"/experiments/{experiment.pk}/leaderboard/").status_code == 200
            assert client.get(f"/compare/?runs={ids}").status_code == 200
        counts.append(len(queries))

    assert counts[0] == counts[1]


def test_text_searches_compare_their_prompts_and_evaluators(api, run, team):
    other = Run.objects.create(team=team, name="Other", backend="magnus")
    TextSearch.objects.create(
        run=run, stored_recipe={"prologue": "Find π", "evaluator": "def evaluate(): ..."}
    )
    TextSearch.objects.create(run=other, stored_recipe={"prologue": "Find e", "evaluator_blueprint_id": "e"})

    found = compare(api, run, other)

    assert [row["evaluator"] for row in found["runs"]] == ["A", "B"]
    assert "-Find π\n+Find e" in next(it["diff"] for it in found["pair"]["texts"] if it["title"] == "Prompt")


def test_real_imported_runs_are_analysed_and_compared(api, client, shared, team, member):
    client.force_login(member)
    samples = shared / "samples"
    evolved, shinka, *others = [
        run
        for name in ("openevolve", "shinka", "factor-agent", "ideasearch")
        for run in import_folder(samples / name, team=team, actor=member)[:1]
    ]

    for run in (evolved, shinka, *others):
        for tab in ("overview", "lineage", "analysis", "metrics"):
            assert client.get(f"/runs/{run.pk}/{tab}/").status_code == 200
        assert client.get(f"/compare/?runs={run.pk},{evolved.pk}&x=calls").status_code == 200
        assert sum(it["candidates"] for it in api(f"runs/{run.pk}/yields")["by_model"]) == run.candidate_count
    assert len(others) == 2
    assert set(evolved.candidates.values_list("edit", flat=True)) == {"", "diff"}
    assert set(shinka.candidates.values_list("edit", flat=True)) == {"", "diff", "rewrite", "crossover"}
    assert "cannot tell" in compare(api, evolved, shinka)["warnings"][0]
    assert any(it["title"] == "Config" for it in compare(api, *others)["pair"]["texts"])


def test_shinkas_cost_is_of_all_attempts_and_its_zero_is_unknown(tmp_path, team, member):
    shinka = Shinka(tmp_path)
    shinka.add("seed", None, 1, patch_type="init")
    shinka.add("paid", "seed", 2, patch_type="fix", api_costs=0.75, llm_result={"cost": 0.25})
    shinka.add("unpriced", "seed", 2, patch_type="full", api_costs=0.0, llm_result={"cost": 0.0})
    shinka.database.close()

    [run] = import_folder(tmp_path, team=team, actor=member)

    found = run.candidates.order_by("number").values_list("edit", "call__cost")
    assert list(found) == [("", None), ("repair", 0.75), ("rewrite", None)]
    assert (run.cost, run.unpriced_calls) == (0.75, 1)


def test_openevolves_kind_of_edit_is_read_without_its_prompts(tmp_path, team, member):
    changes = ["", "Full rewrite", "Change 1: 'a' to 'b'"]
    checkpoint(
        tmp_path, 1, *(program(str(n), n, n, metadata={"changes": it}) for n, it in enumerate(changes))
    )

    [run] = import_folder(tmp_path, team=team, actor=member)

    assert list(run.candidates.order_by("number").values_list("edit", flat=True)) == ["", "rewrite", "diff"]
