import json
import shutil
import zipfile
from collections import Counter
from io import BytesIO

import pytest

from ideasearch import chains, selectors
from ideasearch.database import export
from runs.ingest.pipeline import import_folder
from tests.ideasearch.conftest import files_in


@pytest.fixture
def imported(team, member):
    def read(folder):
        [run] = import_folder(folder, team=team, actor=member)
        return run

    return read


@pytest.fixture
def copy(pi, tmp_path):
    for name, content in files_in(pi).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path / "database"


def rows(run):
    fields = ("key", "score", "origin", "parents", "island", "generation", "repeat_of", "is_record")
    return list(
        run.candidates.order_by("number").values_list(*fields, "source__files", "evaluations__metrics")
    )


def test_the_pi_sample_imports_as_expected(pi, imported):
    expected, run = json.loads((pi / "expected.json").read_text()), imported(pi)
    ideas = list(run.candidates.select_related("source"))
    texts = {idea.key: idea.source.files["idea.txt"] for idea in ideas}
    facts = [idea.evaluations.get().metrics for idea in ideas]
    best = chains.best_ideas(run, 5)
    diary = selectors.course(run)["diary"]
    counted = {"interactions_started": "started", "repopulations": "migrations"}
    found = {
        "cycles": max(fact.get("cycle", 0) for fact in facts),
        "islands": len({idea.island for idea in ideas} - {None}),
        "distinct_ideas": run.candidate_count,
        "distinct_texts": len(set(texts.values())),
        "seeds": sum(idea.origin == "seed" for idea in ideas),
        "per_island": Counter(f"island{number}" for fact in facts for number in fact["final islands"]),
        "ideas_only_in_backup": sum(not fact["final islands"] for fact in facts),
        "best_score": run.best_score,
        "best_idea": best[run.best_number],
        "best_idea_files": sorted(idea.key for idea in ideas if idea.score == run.best_score),
        "top_5_distinct_stripped": [
            {"score": run.candidates.get(number=number).score, "text": text.strip()}
            for number, text in best.items()
        ],
        "per_model": Counter(idea.origin for idea in ideas if idea.origin != "seed"),
        "parent_links": sum(len(idea.parents) for idea in ideas),
        "max_level": max(idea.generation for idea in ideas),
        "diary": {name: diary[counted.get(name, name)] for name in expected["diary"]},
    }

    assert found == {name: expected[name] for name in found}
    assert (run.state, run.damage.count()) == ("completed", 0)
    assert all(
        idea.island in fact["final islands"]
        for idea, fact in zip(ideas, facts, strict=True)
        if idea.island and fact["final islands"]
    )
    assert len(selectors.course(run)["model_scores"]["Deepseek_V3(T=1.00)"]) == 37


def test_the_download_is_the_original_directory(pi, imported):
    archive = zipfile.ZipFile(BytesIO(export.download(imported(pi)).getvalue()))

    assert {name.removeprefix("database/"): archive.read(name) for name in archive.namelist()} == files_in(
        pi / "database"
    )


def test_files_that_come_late_end_in_the_same_rows(pi, copy, imported):
    (copy / "ideas/backup").rename(copy / "late")
    assert imported(copy).candidate_count == 31

    (copy / "late").rename(copy / "ideas/backup")

    assert rows(imported(copy)) == rows(imported(pi))


def test_damage_stays_with_its_file(copy, imported):
    (copy / "ideas/island1/score_sheet_island1.json").write_text('{"torn')
    (copy / "data/model_scores.npz").write_bytes(b"PK")

    run = imported(copy)

    assert (run.valid_count, run.damage.count()) == (38, 2)


def test_a_file_saved_with_a_bom_reads_the_same(pi, copy, imported):
    for path in [*copy.rglob("*.json"), copy / "log/diary.txt"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))

    assert rows(imported(copy)) == rows(imported(pi))


def test_a_chinese_database_from_0_1_1_has_its_origins_parents_and_times(copy, imported):
    shutil.rmtree(copy / "ideas")
    sources = {
        "我的 种子.idea": (1.0, "初始化时读入"),
        "idea_aaaaaa.idea": (2.0, "由 Qwen (big)(T=0.90) 阅读 我的 种子.idea(1.00) 后生成"),
        "idea_bbbbbb.idea": (float("inf"), "由 idea_aaaaaa.idea(2.00) 突变而来"),
        "idea_cccccc.idea": (3.0, "由 idea_aaaaaa.idea(2.00) 和 我的 种子.idea(1.00) 交叉而来"),
    }
    (backup := copy / "ideas/backup").mkdir(parents=True)
    for name in sources:
        (backup / name).write_bytes(f"{name}\r\n".encode())
    sheet = {
        name: {"score": s, "source": source, "created_at": "2025-08-01 12:00:05"}
        for name, (s, source) in sources.items()
    }
    (backup / "score_sheet_backup.json").write_text(json.dumps(sheet))
    (copy / "log/diary.txt").write_text(
        "【IdeaSearcher】 此次运行每个岛屿会演化 1\n【2号岛屿】 1 个新文件已评分并加入2号岛屿。\n"
    )

    run = imported(copy)

    assert [row[1:5] for row in rows(run)] == [
        (1.0, "seed", [], None),
        (2.0, "Qwen (big)", [0], 2),
        (None, "mutation", [1], None),
        (3.0, "crossover", [1, 0], None),
    ]
    assert rows(run)[1][8] == {"idea.txt": "idea_aaaaaa.idea\r\n"}
    assert run.created_at.isoformat() == "2025-08-01T12:00:05+00:00"
