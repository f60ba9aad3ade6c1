"""Whatever a run's files hold, reading them reports damage and goes on, and the run's pages still open."""

import shutil
import sqlite3
import traceback
from contextlib import closing

import pytest
from django.urls import reverse

from portal.errors import InvalidArgumentError
from runs.ingest.contract import readers
from runs.ingest.folders import DiskFolder
from runs.ingest.pipeline import import_folder
from runs.registries import tabs_of
from tests.access.walking import undone
from tests.factor_agent.synthetic.campaign import write_run
from tests.fakes import idea_database
from tests.fuzzing.mutations import ODD_VALUES, damaged, seeded
from tests.fuzzing.test_texts import DIARY
from tests.ingest.peers import Shinka, checkpoint, program, traced


def openevolve(folder):
    child = program("child", 2, 5, parent_id="seed", generation=1, iteration_found=1, metadata={"island": 0})
    checkpoint(folder, 1, program("seed", 1, 0), child)
    (folder / "evolution_trace.jsonl").write_bytes(traced(child))


def shinka(folder):
    run = Shinka(folder)
    with closing(run.database):
        run.add("seed", None, 1.0)
        run.add("child", "seed", 2.0, model_name="stub", api_costs=0.1, patch_type="diff", compute_time=1.5)


def ideasearch(folder):
    for path, content in (idea_database.files(3) | {"log/diary.txt": DIARY.encode()}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def factor_agent(folder):
    write_run(folder, rounds=2, slots=2, days=3)


def damage_a_cell(rng, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        column = rng.choice(database.execute("PRAGMA table_info(programs)").fetchall())[1]
        row = rng.randint(1, database.execute("SELECT max(rowid) FROM programs").fetchone()[0])
        [old] = database.execute(f"SELECT {column} FROM programs WHERE rowid = ?", [row]).fetchone()
        storable = [it for it in ODD_VALUES if not isinstance(it, dict | list) and it not in (2**63, 10**400)]
        new = rng.choice([*storable, b"\xff"])
        if str(old).startswith(("{", "[")) and isinstance(old, str) and rng.random() < 0.8:
            new = damaged(rng, old.encode(), has_lines=False).decode(errors="replace")
        new = new.encode(errors="surrogatepass") if new == "\ud800" else new
        database.execute(f"UPDATE OR IGNORE programs SET {column} = ? WHERE rowid = ?", [new, row])


def damage(rng, paths):
    for path in rng.choices(paths, k=rng.randint(1, 3)):
        if path.suffix == ".sqlite" and rng.random() < 0.95:
            damage_a_cell(rng, path)
        else:
            path.write_bytes(damaged(rng, path.read_bytes(), has_lines=path.suffix == ".jsonl"))
            if path.suffix == ".sqlite":
                return


@pytest.mark.parametrize(
    ("write", "count"), [(openevolve, 8), (shinka, 8), (ideasearch, 8), (factor_agent, 4)]
)
def test_no_damage_crashes_a_reader_or_a_page(write, count, tmp_path, team, member, client):
    client.force_login(member)
    (clean := tmp_path / "clean").mkdir()
    write(clean)
    with undone():
        [run] = import_folder(clean, team=team, actor=member)
        home = run.origin.path
        names = [entry.path for entry in readers[run.backend].layout.listing(DiskFolder(clean / home))]
        assert run.candidate_count > 1
    crashes = {}
    for seed, rng in seeded(count):
        folder = shutil.copytree(clean / home, tmp_path / str(seed))
        kind = rng.choice(sorted({name.partition("/")[0] for name in names}))
        damage(rng, [folder / name for name in names if name.startswith(kind)])
        with undone():
            try:
                for run in import_folder(folder, team=team, actor=member):
                    pages = [reverse("run-tab", args=[run.pk, tab]) for tab in tabs_of(run)]
                    pages.append(f"/api/v1/runs/{run.pk}/candidates/")
                    assert all(client.get(page).status_code < 500 for page in rng.sample(pages, 2))
            except InvalidArgumentError:
                pass  # the import is refused, with a reason
            except Exception as error:
                crashes[repr(error)[:100]] = f"Seed {seed}: {traceback.format_exc(-8)}"
        shutil.rmtree(folder)
    assert not crashes, "\n".join(crashes.values())
