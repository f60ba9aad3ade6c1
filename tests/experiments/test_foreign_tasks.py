"""Folders written for OpenEvolve and ShinkaEvolve, and the keys that stages and several files add."""

import io
import re
from functools import partial

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from experiments import services
from experiments.config import read_config
from experiments.folders import Folder, NoConfigError, SeveralConfigsError
from experiments.foreign import serving
from experiments.foreign.keys import REMOVED, without_keys
from portal.errors import InvalidArgumentError
from portal.files import Incoming
from tests.experiments.test_config import MINIMAL, read

OPENEVOLVE = {"initial_program.py": "x", "evaluator.py": "def evaluate_stage1(path): ..."}
SHINKA = {"initial.rs": "x", "evaluate.py": "parser.add_argument('--results_dir')"}
KEY = "sk-a1b2c3d4"


def folder_of(texts, config=None):
    contents = {path: text.encode() for path, text in texts.items()}
    files = [Incoming(path, len(data), False, partial(io.BytesIO, data)) for path, data in contents.items()]
    return Folder.from_files(files, config)


def config_of(texts):
    folder = folder_of(texts)
    config = read_config(folder.files, folder.config_path)
    return config, config.contract(folder.files)


@pytest.mark.parametrize(
    ("task", "tool", "seed"),
    [(OPENEVOLVE, "OpenEvolve", "initial_program.py"), (SHINKA, "ShinkaEvolve", "initial.rs")],
)
def test_a_task_needs_no_config_and_is_told_what_was_assumed(task, tool, seed):
    config, _ = config_of({f"wrapped/{path}": text for path, text in task.items()})
    assert (config.tool, config.initial_program, config.candidates) == (tool, seed, 100)
    assert [warning[:12] for warning in config.warnings] == ["No config gi", "No prompt wa"]


def test_a_config_is_found_beside_the_task_or_chosen_from_below_it():
    task = SHINKA | {"shinka_small.yaml": "", "data.yaml": "", "configs/big.yaml": ""}
    assert folder_of(task).config_path == "shinka_small.yaml"
    chosen = folder_of(task, "configs/big.yaml")
    assert (chosen.config_path, chosen.left_out) == ("configs/big.yaml", [])
    with pytest.raises(SeveralConfigsError):
        folder_of(task | {"shinka_large.yaml": ""})
    with pytest.raises(NoConfigError, match="several tasks: a, b"):
        folder_of({f"{name}/{path}": "" for name in "ab" for path in SHINKA})


def test_the_tools_own_results_are_left_out():
    results = {"openevolve_output/best/a.py": "", "out/evolution_run.log": "", "out/.hydra/config.yaml": ""}
    assert folder_of(SHINKA | results).left_out == ["openevolve_output/", "out/"]


def test_openevolves_keys_are_carried_over_or_listed():
    text = """
        max_iterations: 50
        log_level: INFO
        diff_based_evolution: false
        early_stopping_patience: 20
        llm:
          api_base: http://here/v1
          top_p: 0.9
          models: [{name: a, weight: 2}, {name: b}, {name: c, api_base: "http://there/v1"}]
        prompt: {system_message: task, template_dir: ./templates}
        database: {num_islands: 3, feature_dimensions: [complexity, size]}
        evaluator: {timeout: 60, cascade_thresholds: [1]}
        skerry: {max_cost: 2, timeout_seconds: 5}
    """
    config, contract = config_of(OPENEVOLVE | {"config.yaml": text, "templates/task.txt": "Pack them."})

    assert (config.candidates, config.evolve_config.num_islands, config.prompt) == (50, 3, "Pack them.")
    assert config.skerry.model_dump(exclude_defaults=True) == {
        "model": "a",
        "other_models": ["b"],
        "edits": ["rewrite", "crossover"],
        "features": ["size"],
        "patience": 20,
        "max_cost": 2,
        "timeout_seconds": 5,
        "stage_thresholds": [1],
    }
    assert (contract["most_stages"], contract["not_averaged"]) == (2, ["complexity", "size"])
    assert config.warnings[0] == "Left out, as they are served elsewhere than a: c."
    assert "ignored: log_level, llm.top_p, llm.models.0.weight" in config.warnings[1]


def test_shinkas_keys_are_carried_over_and_its_prompt_is_found_in_the_launcher():
    text = """
        evo_config: {num_generations: 21, llm_models: ["local/m@http://here/v1"], patch_types: [full],
                     embedding_model: e}
        db_config: {migration_interval: 8}
        job_config: {time: 00:10:30, extra_cmd_args: {size: 3}}
    """
    launcher = "message = 'Sort.'\nconfig = EvolutionConfig(task_sys_msg=message)"
    config, contract = config_of(SHINKA | {"shinka.yaml": text, "run_evo.py": launcher})

    assert (config.candidates, config.prompt, contract["arguments"]) == (20, "Sort.", ["--size", "3"])
    assert config.skerry.model_dump(exclude_defaults=True) == {
        "model": "m",
        "edits": ["rewrite"],
        "migration_interval": 4,
        "timeout_seconds": 630,
    }
    assert config.warnings == [
        "shinka.yaml: these keys of ShinkaEvolve are ignored: evo_config.embedding_model."
    ]


def test_an_error_names_the_key_as_the_file_spells_it():
    with pytest.raises(InvalidArgumentError, match=r"config\.yaml: database\.num_islands is 99\. It must"):
        config_of(OPENEVOLVE | {"config.yaml": "database: {num_islands: 99}"})


PLACES = """
    max_iterations llm llm.models llm.primary_model llm.api_key prompt.system_message prompt.template_dir
    database.num_islands database.feature_dimensions evaluator evaluator.cascade_thresholds skerry
    early_stopping_patience initial_program evo evo.llm_models evo.patch_types evo.llm_kwargs.temperatures
    evo.init_program_path db.num_islands db.num_top_k_inspirations job.time job.extra_cmd_args
"""
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "a.b", 0]), inner),
    max_leaves=3,
)


@given(st.sampled_from(PLACES.split()), VALUES)
def test_any_value_gives_a_config_or_an_error_that_names_the_file(place, value):
    for key in reversed(place.split(".")):
        value = {key: value}
    try:
        outcome = config_of(OPENEVOLVE | {"config.yaml": yaml.safe_dump(value)})[0].candidates
    except InvalidArgumentError as error:
        outcome = str(error)
    assert outcome.startswith("config.yaml") if isinstance(outcome, str) else outcome >= 1


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff# 实验 😀\r\nllm:\r\n  api_key: '{KEY}' # mine\r\n  retries: 3\r\n",
        f"# Saved on an old Mac\rllm:\r  # api_key: {KEY}\r  api_key: {KEY}\r  retries: 3\r",
        f"llm: {{retries: 3, models: [{{name: a, api_key: {KEY}}}]}}",
        f"shared: &k {KEY}\nllm: {{api_key: *k, retries: 3}}",
        f"llm:\n  api_key: >-\n    {KEY}\n  retries: 3",
        f'llm:\n  # api_key: "{KEY}"\n  retries: 3',
        f"llm:\n  api_base: https://me:{KEY}@here/v1?key={KEY}\n  retries: 3",
    ],
)
def test_a_key_is_removed_however_it_is_written_and_the_rest_is_kept(text):
    files = without_keys(folder_of({"config.yaml": text}).files)
    cleaned = files["config.yaml"].open().read().decode()
    assert KEY not in cleaned
    assert yaml.safe_load(cleaned)["llm"]["retries"] == 3
    assert without_keys(files)["config.yaml"] is files["config.yaml"]


def test_no_upload_or_edit_stores_a_key(member, team):
    texts = {"config.yaml": f"llm: {{api_key: {KEY}}}", "old/broken.yml": f"llm:\n\tapi_key: {KEY}"}
    folder = folder_of(OPENEVOLVE | texts | {"data.yaml": "password: part of the task"})
    first = services.save_folder(actor=member, team=team, name="task", folder=folder)
    text = f"llm: {{api_key: {KEY}, timeout: 5}}"
    second = services.edit_file(
        actor=member, experiment=first.experiment, path="config.yaml", text=text, based_on=None
    )

    assert all(KEY not in version.text(path) for version in (first, second) for path in version.files)
    assert second.text("config.yaml") == text.replace(KEY, REMOVED)
    assert second.text("data.yaml") == "password: part of the task"


@pytest.mark.parametrize(
    ("llm", "options", "sent"),
    [
        ({"api_key": KEY}, {}, {"base_url": "http://here/v1", "api_key": KEY}),
        ({"api_key": KEY}, {"base_url": "http://there/v1"}, {}),
        ({"api_key": KEY}, {"model": "tuner"}, {}),
        ({"api_key": "${UNSET_KEY}"}, {}, {"base_url": "http://here/v1", "api_key": None}),
        ({}, {"base_url": "http://here/v1"}, {"base_url": "http://here/v1", "api_key": "mine"}),
        ({}, {}, "Send your OPENAI_API_KEY to http://here/v1"),
        ({"api_key": "${HOME}"}, {"base_url": "http://here/v1"}, "Send your HOME"),
    ],
)
def test_a_key_goes_only_where_its_owner_meant_it_to(monkeypatch, llm, options, sent):
    monkeypatch.setenv("OPENAI_API_KEY", "mine")
    text = yaml.safe_dump({"llm": {"api_base": "http://here/v1", "primary_model": "m", **llm}})
    options = dict.fromkeys(("model", "connection", "base_url")) | options
    choose = partial(serving.from_config, folder_of(OPENEVOLVE | {"config.yaml": text}), options, yes=False)
    if isinstance(sent, str):
        with pytest.raises(InvalidArgumentError, match=sent):
            choose()
    else:
        assert choose() == sent


@pytest.mark.parametrize(
    ("texts", "packages"),
    [
        ({"evaluator.py": "import numpy, unheard_of", "plot.py": "import matplotlib"}, []),
        ({"evaluator.py": "import torch", "torch.py": ""}, []),
        (
            {"evaluator.py": "from openevolve.evaluation_result import R"},
            ["numpy", "openevolve==0.4.0", "scipy"],
        ),
        (
            {
                "evaluator.py": "from lib import a",
                "lib/a.py": "from . import b",
                "lib/b.py": "import sklearn",
            },
            ["numpy", "scikit-learn", "scipy"],
        ),
        ({"evaluator.py": "import shinka.core", "requirements.txt": "Shinka_Evolve<1\nscipy"}, ["numpy"]),
    ],
)
def test_the_packages_that_a_task_imports_are_added_and_none_is_guessed(texts, packages):
    assert config_of(OPENEVOLVE | texts)[1]["packages"] == packages


@pytest.mark.parametrize(
    ("paths", "problem"),
    [
        ("absent.py", "no file 'absent.py'"),
        ("data.bin", "not UTF-8"),
        ("./evaluator.py", "is the evaluator"),
        ("config.yaml", "is the config"),
        ("init.py", "evolved in any case"),
        ("a.py, a.py", "listed twice"),
    ],
)
def test_what_cannot_be_evolved_is_refused(paths, problem):
    with pytest.raises(InvalidArgumentError, match=rf"skerry\.also_evolve: .*{re.escape(problem)}"):
        read(MINIMAL + f"skerry: {{also_evolve: [{paths}]}}", {"a.py": b"", "data.bin": b"\xff"})
