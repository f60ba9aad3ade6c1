"""The supervisor is not confined, and works in folders that an evaluator can change under its hands."""

import os
import sys

import pytest

from fleet.sandbox import Grants, Limits, Spec, access, workspace
from tests.sandbox.conftest import run, seen

pytestmark = pytest.mark.usefixtures("each_kernel")


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    return folder


def test_a_candidates_file_is_not_written_through_a_link_that_the_import_left(make_slot, outside):
    # Where /tmp is private, this is the supervisor's way to the machine's own.
    target = f"/proc/self/cwd/../{outside.name}"
    slot = make_slot(top=f"import os; os.symlink({target!r}, '../candidate/lib')")

    outcome = slot.evaluate({"program.py": "", "lib/planted.py": ""}, "program.py")

    assert list(outside.iterdir()) == []
    assert "could not be handed over" in outcome.error


def test_files_still_come_back_with_their_modes(make_slot):
    slot = make_slot(files={"data/a.txt": "a"}, top="open('made.txt', 'w').close()")
    look = "seen = [os.stat(name).st_mode for name in ('data', 'data/a.txt', 'made.txt')]"
    before = seen(slot, look)

    assert run(slot, "for name in ('made.txt', 'data/a.txt', 'data'): os.chmod(name, 0)").valid

    assert seen(slot, look) == before


def test_no_mode_is_changed_through_a_link_that_takes_a_files_place(tmp_path, outside):
    (slot := tmp_path / "slot").mkdir()
    (slot / "link").symlink_to(outside)
    (outside / "key").touch(0o600)

    for path in (slot / "link", slot / "link/key"):
        with pytest.raises(PermissionError), workspace.inside(slot, path) as same:
            same.chmod(0o777)

    assert (outside / "key").stat().st_mode & 0o777 == 0o600


def test_a_package_cannot_widen_what_is_read_by_rewriting_its_environment(tmp_path, outside):
    (python := tmp_path / "environment/bin/python").parent.mkdir(parents=True)
    python.symlink_to(os.path.realpath(sys.executable))
    (outside / "ssl").mkdir()
    (tmp_path / "environment/pyvenv.cfg").write_text(f"home = {outside}/bin\n")

    paths, _ = access.readable(Spec(tmp_path, "evaluator.py", python, Limits(), Grants()))

    assert str(outside / "ssl") not in paths
