import json

import pytest

from fleet.plan import Model
from fleet.serving import credentials_of
from ideasearch import cli, estimates
from ideasearch.recipe import Size, split_ideas
from portal.errors import InvalidArgumentError
from runs.models import Run
from tests.ideasearch.conftest import launch


def test_seeds_are_stripped_unless_that_would_put_their_lines_out_of_line():
    assert split_ideas(" 3 \n---\n\n  a = 1\n  return a\n--- \n3") == ["3", "  a = 1\n  return a"]


@pytest.mark.parametrize(
    ("evaluator", "complaint"), [("def evaluate(", "not valid Python"), ("def score(idea): 1", "must define")]
)
def test_an_evaluator_that_cannot_work_is_refused_before_the_launch(member, evaluator, complaint):
    with pytest.raises(InvalidArgumentError, match=complaint):
        launch(member, example="pi", models="tuner", evaluator=evaluator)


def test_an_empty_base_url_means_openai_and_not_the_teams_connection(member, connected):
    keys = {"A": [{"api_key": "from-the-file", "base_url": "", "model": " stub "}]}

    [model] = launch(member, example="pi", models="A", api_keys=keys).search.plan.models  # no worker runs it

    found = credentials_of(model)
    assert (model.name, found.address, found.key) == ("stub", "https://api.openai.com/v1", "from-the-file")


def test_an_exported_key_does_not_move_an_earlier_searchs_model_to_openai(member, connected, station):
    keys = {"A": [{"api_key": "mine", "base_url": f"{station.url}/v1", "model": "stub"}]}
    run = launch(member, example="pi", models="A", api_keys=keys)

    again = launch(member, like_run=run.pk, models="A", api_key="exported")

    assert again.search.plan.models == run.search.plan.models


def test_two_keys_for_one_address_are_not_saved_as_one(owner, connected, station):
    keys = {name: [{"api_key": name, "base_url": f"{station.url}/v1", "model": name}] for name in "AB"}

    with pytest.raises(InvalidArgumentError, match="several keys"):
        launch(owner, example="pi", models="A, B", api_keys=keys, save_connection=True)


@pytest.mark.parametrize(
    ("flags", "sent"), [(["--models", "A"], {"A": [1], "B": []}), (["--from-run", "1"], {"A": [1], "B": [2]})]
)
def test_the_command_sends_only_keys_that_may_be_used(tmp_path, flags, sent):
    (path := tmp_path / "keys.json").write_text(json.dumps({"A": [1], "B": [2]}))

    options = cli.search.make_context("search", [*flags, "--api_keys", str(path)]).params

    assert cli._fields(options)["api_keys"] == sent


def test_an_option_before_a_subcommand_is_refused_and_not_ignored():
    with pytest.raises(InvalidArgumentError, match="go after"):
        cli.search.main(["--dry-run", "adopt", "--help"], standalone_mode=False)


def test_an_estimate_looks_only_among_recent_calls_for_a_models_pace(team, member, monkeypatch):
    monkeypatch.setattr(estimates, "RECENT_CALLS", 2)
    run = Run.objects.create(team=team, name="Earlier", backend="any")
    for model in ("old", "new", "new"):
        run.calls.create(model=model, seconds=100)

    def seconds(name):
        models = [Model(label=name, name=name, provider="openai")]
        return round(
            estimates.estimate(member, Size(models=models, islands=1, cycles=1, interactions=1)).seconds
        )

    assert (seconds("new"), seconds("old")) == (100, estimates.CALL_SECONDS)
