import io
import shutil
from contextlib import ExitStack

import pytest

from experiments.folders import Folder, NoConfigError, SeveralConfigsError
from portal.errors import InvalidArgumentError
from portal.files import Incoming


def write(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)


@pytest.fixture(params=["directory", "zip", "gztar", "browser"])
def hand_over(request, tmp_path):
    """Builds a Folder from these paths, in each of the ways that one can arrive."""

    def build(*paths, config=None):
        if request.param == "browser":
            return Folder.from_files([Incoming(path, len(path), False, io.BytesIO) for path in paths], config)
        write(tmp_path / "in", *paths)
        if request.param == "directory":
            return Folder.from_directory(tmp_path / "in", config)
        archive = tmp_path / shutil.make_archive(tmp_path / "out", request.param, tmp_path / "in")
        return stack.enter_context(Folder.from_archive(stack.enter_context(archive.open("rb")), config))

    with ExitStack() as stack:
        yield build


def test_paths_are_relative_to_the_folder_that_holds_the_config(hand_over):
    folder = hand_over("w/实验/config.yaml", "w/实验/data/x.csv", "w/notes/a", "w/notes/b", "README")

    assert folder.config_path == "config.yaml"
    assert (
        [file.path for file in folder.files.values()] == list(folder.files) == ["config.yaml", "data/x.csv"]
    )
    assert folder.left_out == ["../notes/", "../../README"]


def test_clutter_and_secrets_are_left_out_and_named_once(hand_over):
    files = [".DS_Store", "._config.yaml", ".env", "a/.env.local", "a/prod.env"]
    inside = [".git/a", ".git/config.yaml", "a/__pycache__/x.pyc", "py/pyvenv.cfg", "c/conda-meta/history"]
    folder = hand_over("config.yaml", "env/map.csv", *files, *inside)

    assert list(folder.files) == ["config.yaml", "env/map.csv"]
    assert folder.left_out == sorted([*files, ".git/", "a/__pycache__/", "py/", "c/"])


def test_only_kept_files_count_against_the_limits(hand_over, monkeypatch):
    monkeypatch.setenv("SKERRY_MAX_FOLDER_FILES", "1")
    monkeypatch.setenv("SKERRY_MAX_FOLDER_BYTES", "15")
    assert list(hand_over("w/config.yaml", "w/.git/a", "outside").files) == ["config.yaml"]


@pytest.mark.parametrize("setting", ["SKERRY_MAX_FOLDER_FILES", "SKERRY_MAX_FOLDER_BYTES"])
def test_a_folder_over_a_limit_is_refused_with_the_setting(hand_over, monkeypatch, setting):
    monkeypatch.setenv(setting, "1")
    with pytest.raises(InvalidArgumentError, match=setting):
        hand_over("config.yaml", "init.py")


def test_several_configs_are_offered_as_choices(hand_over):
    with pytest.raises(SeveralConfigsError) as caught:
        hand_over("w/config.yaml", "w/b/config.yaml")
    assert caught.value.details == {"choices": ["w/b/config.yaml", "w/config.yaml"]}


@pytest.mark.parametrize("config", ["w/b/big.yaml", "b/big.yaml", ".\\b\\big.yaml"])
def test_a_config_is_chosen_with_or_without_the_wrapping_folder(hand_over, config):
    folder = hand_over("w/config.yaml", "w/b/big.yaml", "__MACOSX/w/._b", config=config)
    assert (folder.config_path, list(folder.files)) == ("big.yaml", ["big.yaml"])


def test_a_chosen_config_that_is_absent_is_named(hand_over):
    with pytest.raises(InvalidArgumentError, match=r"'big\.yaml' is not a file"):
        hand_over("config.yaml", config="big.yaml")


def test_no_config_offers_a_near_miss_and_the_template(hand_over):
    with pytest.raises(NoConfigError, match=r"config\.yml.*skerry init FOLDER"):
        hand_over("config.yml")


def test_a_link_inside_an_environment_is_no_reason_to_refuse(tmp_path):
    write(tmp_path, "config.yaml", "venv/pyvenv.cfg")
    (tmp_path / "venv/python").symlink_to(tmp_path.parent)
    assert Folder.from_directory(tmp_path).left_out == ["venv/"]


def test_a_link_does_not_bring_a_left_out_file_back(tmp_path):
    write(tmp_path, "config.yaml", ".env")
    (tmp_path / "settings").symlink_to(".env")
    assert Folder.from_directory(tmp_path).left_out == [".env", "settings"]


def test_a_link_may_not_leave_the_folder_that_holds_the_config(tmp_path):
    write(tmp_path, "w/config.yaml", "private")
    (tmp_path / "w/data").symlink_to("../private")
    with pytest.raises(InvalidArgumentError, match=r"'data'.*outside the folder"):
        Folder.from_directory(tmp_path)
