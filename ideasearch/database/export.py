"""A run's database/ as a zip: the one that it was read from, or one written in IdeaSearch's layout."""

import io
import json
import math
import string
import tempfile
import zipfile
from collections.abc import Iterator
from typing import Any

from django.http import FileResponse
from django.utils import timezone

from fleet.replay import replay
from fleet.strategies import Ideas
from ideasearch.database import history, parsing
from ideasearch.database.rounds import Rounds
from ideasearch.models import OriginalFile
from ideasearch.recipe import FILENAME, temperatures_of
from portal.downloads import attachment
from portal.errors import InvalidArgumentError
from portal.prepared import has_row
from runs.models import Candidate, Evaluation, Purpose, Run

Files = Iterator[tuple[str, bytes]]


def has_database(run: Run) -> bool:
    return has_row(OriginalFile, run=run.pk) or bool(run.valid_count and history.is_on_fleet(run))


def download(run: Run) -> FileResponse:
    if not has_database(run):
        raise InvalidArgumentError(
            f"Run {run.pk} has no database/. A station delivers it when the job succeeds."
        )
    kept = run.database_files.values_list("path", "content")
    files = _written(run) if history.is_on_fleet(run) else kept.iterator(100)
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files:
            archive.writestr(f"database/{path}", content)
    spool.seek(0)
    return attachment(spool, f"run{run.pk}_database.zip")


def _written(run: Run) -> Files:
    plan = run.search.plan
    population = Ideas(plan).population()
    for _ in replay(run, population):  # first, so that the rows below hold all that it names
        pass
    rows = run.candidates.filter(score__isnull=False, flag="").select_related("source").order_by("number")
    ideas = {idea.number: idea for idea in rows}
    evaluations = Evaluation.objects.filter(candidate__run=run, purpose=Purpose.SEARCH)
    infos = dict(evaluations.values_list("candidate__number", "feedback"))
    names = {label: f"{label}(T={value:.2f})" for label, value in temperatures_of(plan.models).items()}

    def entry(idea: Candidate) -> dict[str, Any]:
        read = "，".join(f"{_name(ideas[n])}({ideas[n].score:.2f})" for n in idea.parents if n in ideas)
        return {
            "score": idea.score,
            "info": infos.get(idea.number if idea.repeat_of is None else idea.repeat_of, ""),
            "source": "Read during initialization"
            if idea.island is None
            else f"由 {names[idea.origin]} 阅读 {read} 后生成",
            "level": idea.generation,
            "created_at": timezone.localtime(idea.created_at).strftime("%y%m%d_%H%M%S"),
        }

    folders = {
        "initial_ideas": [number for number, idea in ideas.items() if idea.island is None],
        "backup": list(ideas),
        **{f"island{place}": list(island.ideas) for place, island in enumerate(population.islands, 1)},
    }
    for folder, numbers in folders.items():
        held = [ideas[number] for number in numbers if number in ideas]
        for idea in held:
            yield f"ideas/{folder}/{_name(idea)}", idea.source.files[FILENAME].encode()
        sheet = json.dumps({_name(idea): entry(idea) for idea in held}, ensure_ascii=False, indent=4)
        yield f"ideas/{folder}/score_sheet_{folder}.json", sheet.encode()
    yield parsing.DIARY, history.diary_of(run).encode()

    rounds, bests, scores = Rounds(), [], {name: list[float]() for name in names.values()}
    for _, models in rounds.replay(run, run.candidate_count):
        bests.append(math.nan if rounds.best is None else rounds.best)
        for label, standing in models.model_standings().items():
            scores[names[label]].append(standing)
    yield from _series("database_assessment", "Best score", {"database_scores": bests})
    yield from _series("model_scores", "Model score", scores)


def _name(idea: Candidate) -> str:
    if idea.island is None:
        return f"added_initial_idea{idea.number + 1}.idea"
    letters = (string.ascii_lowercase[idea.number // 26**place % 26] for place in reversed(range(6)))
    return f"idea_{''.join(letters)}.idea"


def _series(stem: str, title: str, series: dict[str, list[float]]) -> Files:
    import numpy as np
    from matplotlib.figure import Figure

    data, picture = io.BytesIO(), io.BytesIO()
    arrays: dict[str, Any] = {"interaction_num": np.arange(max(map(len, series.values()))), **series}
    np.savez_compressed(data, **arrays)
    yield f"data/{stem}.npz", data.getvalue()
    figure = Figure(figsize=(10, 6))
    axes = figure.subplots(subplot_kw={"xlabel": "Interactions", "ylabel": title})
    for name, values in series.items():
        axes.plot(values, label=name.replace("$", r"\$"))
    axes.legend()
    figure.savefig(picture, format="png")
    yield f"pic/{stem}.png", picture.getvalue()
