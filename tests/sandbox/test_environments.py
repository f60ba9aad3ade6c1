import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fleet.sandbox import parse_requirements, python_for
from portal.errors import InvalidArgumentError
from tests.sandbox.conftest import seen


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, with one wheel on offer whose .pth file leaves a mark wherever it runs unconfined."""
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "pebble-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pebble.py", "WEIGHT = 7")
        wheel.writestr("pebble.pth", f"import os; os.system('touch {tmp_path}/mark 2>/dev/null')")
        wheel.writestr("pebble-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pebble\nVersion: 1.0\n")
        wheel.writestr("pebble-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("pebble-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("UV_FIND_LINKS", str(wheels))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    return tmp_path / "home/environments"


def test_requirements_may_be_saved_as_on_windows():
    text = "\ufeff# 依赖\r\nscipy >= 1.13  # solver\r\n\r\nnumba[all]; python_version > '3'\r\n"
    assert parse_requirements(text) == ["scipy>=1.13", 'numba[all]; python_version > "3"']


@pytest.mark.parametrize(
    "line", ["-e .", "--index-url x", "./here", "a @ file:///a.whl", "git+file:///a", "a-1-py3-none-any.whl"]
)
def test_anything_but_a_named_package_is_refused_by_line(line):
    with pytest.raises(InvalidArgumentError, match="line 2"):
        parse_requirements(f"numpy\n{line}")


@pytest.mark.parametrize("text", [None, "", "# nothing\n"])
def test_no_requirements_means_skerrys_own_interpreter(tmp_path, text):
    assert python_for(text, tmp_path) == Path(sys.executable)


def test_an_environment_is_built_once_and_runs_only_in_the_sandbox(cache, make_slot, confined, tmp_path):
    with ThreadPoolExecutor() as pool:
        [python] = set(pool.map(python_for, ["pebble", "pebble  # again\n"], [cache] * 2))
    (tmp_path / "wheels/pebble-1.0-py3-none-any.whl").unlink()
    assert python_for("pebble", cache) == python
    assert seen(make_slot(python=python, hidden=(cache.parent,)), "from pebble import WEIGHT as seen") == 7
    assert (tmp_path / "mark").exists() is not confined


def test_a_build_that_was_killed_starts_again(cache, tmp_path):
    folder = python_for("pebble", cache).parents[1]
    [module] = folder.glob("lib/*/site-packages/pebble.py")
    module.unlink()
    (folder / "finished").unlink()
    python_for("pebble", cache)
    assert module.exists()
    assert not (tmp_path / "mark").exists()


def test_a_failed_build_gives_the_installers_reason(cache):
    with pytest.raises(InvalidArgumentError, match="pebble==2"):
        python_for("pebble==2", cache)
