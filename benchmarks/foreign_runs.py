"""Made-up runs of any size, in the formats that other tools write. Each function returns the run's folder."""

import json
import random
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tests.factor_agent.synthetic.campaign import write_run

START = 1_800_000_000
ISLANDS = 5
CHECKPOINT_INTERVAL, POPULATION = 100, 1000  # OpenEvolve's defaults
TRIALS_A_ROUND = 10


def _descent(count: int) -> Iterator[tuple[str, str | None, float, str]]:
    """Each candidate's id, parent, score and program of 2 KB."""
    pick = random.Random(count)
    ids: list[str] = []
    for number in range(count):
        parent = pick.choice(ids[-100:]) if ids else None
        ids.append(str(uuid.UUID(int=pick.getrandbits(128))))
        code = "".join(f"    total += {pick.random():.6f} * x ** {power}\n" for power in range(60))
        yield ids[-1], parent, pick.random() * (number + 1) ** 0.1, f"def solve(x, total=0):\n{code}"


def openevolve(folder: Path, count: int) -> Path:
    """Every checkpoint repeats the population, as hard links."""
    population: list[Path] = []
    (written := folder / "written").mkdir(parents=True)
    for number, (key, parent, score, code) in enumerate(_descent(count)):
        usage = {"prompt_tokens": 1800, "completion_tokens": 400, "model": "model"}
        program = {
            "id": key,
            "parent_id": parent,
            "code": code,
            "timestamp": START + number,
            "metrics": {"combined_score": score},
            "metadata": {"island": number % ISLANDS, "token_usage": usage},
            "prompts": {"diff_user": {"system": "Improve it.", "user": 2 * code, "responses": [code[:500]]}},
        }
        population = [*population[1 - POPULATION :], written / f"{key}.json"]
        population[-1].write_text(json.dumps(program))
        if (number + 1) % CHECKPOINT_INTERVAL == 0 or number + 1 == count:
            (programs := folder / f"run/checkpoints/checkpoint_{number + 1}/programs").mkdir(parents=True)
            for path in population:
                (programs / path.name).hardlink_to(path)
            (programs.parent / "metadata.json").write_text("{}")
    return folder / "run"


def shinka(folder: Path, count: int) -> Path:
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "programs.sqlite")) as database, database:
        columns = "id, parent_id, code, generation, timestamp, combined_score, correct, island_idx, metadata"
        database.execute(f"CREATE TABLE programs ({columns})")
        for number, (key, parent, score, code) in enumerate(_descent(count)):
            exchange = {"system_msg": "Improve it.", "msg": 2 * code, "content": code[:500], "cost": 0.01}
            metadata = json.dumps({"model_name": "model", "patch_type": "diff", "llm_result": exchange})
            is_correct = number % 5 < 4
            row = (key, parent, code, number, START + number, score, is_correct, number % ISLANDS, metadata)
            database.execute("INSERT INTO programs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            (results := folder / f"gen_{number}/results").mkdir(parents=True)
            verdict = {"correct": is_correct, "error": None if is_correct else "Circles overlap"}
            (results / "correct.json").write_text(json.dumps(verdict))
    return folder


def ideasearch(folder: Path, count: int) -> Path:
    """Each idea is in backup/ and on an island, and has 1.5 KB of the diary."""
    sheets: dict[str, dict[str, object]] = {}
    diary = []
    for number, (key, parent, score, code) in enumerate(_descent(count)):
        name, island = f"idea_{key[:13]}.idea", number % ISLANDS + 1
        source = "Read during initialization"
        if parent:
            source = f"由 model(T=1.00) 阅读 idea_{parent[:13]}.idea(1.00) 后生成"
            diary += [
                f"[Island {island}] Distributed interaction count: {number}",
                *[f"[Sampler {island}] A line about the examples, the prompt and the model's answer."] * 18,
                f"[IdeaSearcher] Model model scored {score:.2f} this round, total score updated to 1.0",
                f"[Island {island}] 1 new files have been scored and added to Island {island}.",
            ]
        for place in ("backup", f"island{island}"):
            (folder / "ideas" / place).mkdir(parents=True, exist_ok=True)
            (folder / "ideas" / place / name).write_text(code[:300])
            sheets.setdefault(place, {})[name] = {"score": score, "source": source, "level": number // 50}
    for place, sheet in sheets.items():
        (folder / "ideas" / place / f"score_sheet_{place}.json").write_text(json.dumps(sheet))
    (folder / "log").mkdir()
    (folder / "log/diary.txt").write_text("\n".join(diary), encoding="utf-8")
    return folder


def factor_agent(folder: Path, count: int) -> Path:
    return Path(write_run(folder, rounds=count // TRIALS_A_ROUND, slots=TRIALS_A_ROUND, days=20))
