import io
import re
from functools import partial
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from experiments.config import EvolveConfig, FleetOptions, read_config
from experiments.folders import Folder
from portal.errors import InvalidArgumentError
from portal.files import Incoming

MINIMAL = "initial_program: init.py\nsystem_message: prompt.md\nevolve_config:\n  max_iterations: 3\n"
KEYS = [("evolve_config", key) for key in EvolveConfig.model_fields]
KEYS += [("skerry", key) for key in FleetOptions.model_fields]
SCALARS = (
    st.none() | st.booleans() | st.integers(-2, 70) | st.integers() | st.floats() | st.text() | st.dates()
)


def read(text=MINIMAL, others=()):
    contents = {"config.yaml": text.encode(), "init.py": b"x", "evaluator.py": b"", "prompt.md": b""}
    files = {
        path: Incoming(path, len(data), False, partial(io.BytesIO, data))
        for path, data in (contents | dict(others)).items()
    }
    return read_config(files, "config.yaml")


def test_a_minimal_config_gets_the_defaults():
    config = read(MINIMAL + "skerry:\n")
    assert (config.candidates, config.evaluator, config.warnings) == (12, "evaluator.py", [])
    assert (config.skerry.model, config.skerry.concurrency, config.skerry.timeout_seconds) == (None, 8, 300)


def test_an_empty_seed_is_accepted_with_a_warning():
    [warning] = read(others={"init.py": b" \n"}).warnings

    assert warning.startswith("init.py is empty, so a search starts from nothing.")


def test_famou_samples_are_read_without_warnings(shared):
    folders = [Folder.from_directory(path) for path in (shared / "samples/famou").iterdir()]
    assert {tuple(read_config(folder.files, folder.config_path).warnings) for folder in folders} == {()}


def test_paths_are_normalised():
    assert read(MINIMAL + "evaluator: .\\lib\\e.py", {"lib/e.py": b""}).evaluator == "lib/e.py"


def test_keys_without_effect_are_reported():
    assert read(MINIMAL + "  temperature: 1\n  num_island: 2\nskery: {}\nwarnings: 1\ngpu: no").warnings == [
        "config.yaml: evolve_config.temperature is ignored. It belongs under skerry.",
        "config.yaml: evolve_config.num_island is ignored. Did you mean num_islands?",
        "config.yaml: skery is ignored. Did you mean skerry?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (MINIMAL + "  num_islands: 65", "num_islands is 65. It must be a whole number from 1 to 64."),
        (MINIMAL + "  num_islands: yes", "evolve_config.num_islands is true."),
        (MINIMAL + "skerry: {temperature: true}", "temperature is true. It must be a number from 0 to 2."),
        (MINIMAL + "skerry: {temperature: .nan}", "skerry.temperature is nan."),
        (MINIMAL + "skerry: {concurency: 2}", "concurency is not a known key. Did you mean concurrency?"),
        (MINIMAL + "skerry: {1: 2}", "skerry.1 is not a known key."),
        (MINIMAL + "skerry: tuner", "skerry is the text 'tuner'. It must be a section"),
        (MINIMAL + "evaluator: [a, b]", "evaluator is a list. It must be the path of one file"),
        (MINIMAL + "evaluator: ../e.py", "evaluator: The path '../e.py' leaves the folder."),
        (MINIMAL.replace("iterations", "iteration"), "Is 'max_iteration' a misspelling"),
        (MINIMAL.replace("init.py", "INIT.py"), "no file 'INIT.py' in the folder. Did you mean 'init.py'?"),
    ],
)
def test_an_error_names_file_key_value_and_rule(text, message):
    with pytest.raises(InvalidArgumentError, match=rf"^config\.yaml.*{re.escape(message)}"):
        read(text)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"\xff", "UTF-8"), (b"x" * 2**21, "CANDIDATE")], ids=["bytes", "size"]
)
def test_the_prompt_must_be_text_within_the_limit(data, cause):
    with pytest.raises(InvalidArgumentError, match=rf"system_message: prompt\.md.*{cause}"):
        read(others={"prompt.md": data})


@given(st.sampled_from(KEYS), SCALARS | st.lists(SCALARS) | st.dictionaries(st.text(), SCALARS))
def test_a_value_is_kept_as_written_or_refused_by_its_key(place, value):
    section, key = place
    document = yaml.safe_load(MINIMAL)
    document.setdefault(section, {})[key] = value
    try:
        outcome = getattr(getattr(read(yaml.safe_dump(document)), section), key)
    except InvalidArgumentError as error:
        outcome = error
    if isinstance(outcome, InvalidArgumentError):
        assert f"{section}.{key} is" in str(outcome)
    else:
        assert outcome == value
        assert isinstance(value, bool) is (key in ("layout_matters", "stages"))


@given(st.integers(0, len(MINIMAL)), st.text(" \n\t:-[]{}&*!?|<'\"#%a1") | st.text())
def test_a_slip_of_the_keyboard_gives_a_config_or_names_the_file(position, typed):
    try:
        outcome = read(MINIMAL[:position] + typed + MINIMAL[position:]).candidates
    except InvalidArgumentError as error:
        outcome = str(error)
    assert outcome.startswith("config.yaml") if isinstance(outcome, str) else outcome >= 1


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs/config.md").read_text(encoding="utf-8")
    assert [key for _, key in KEYS if f"`{key}`" not in manual] == []
