"""A run's best programs, as files to take away."""

import json
import posixpath
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from django import forms
from django.http import FileResponse

from portal import blobs
from portal.downloads import attachment
from portal.errors import InvalidArgumentError
from portal.files import safe_path
from runs.models import Artifact, Candidate, Run
from runs.selectors import best_first, leaderboard

MOST_AT_ONCE = 1000


class ResultsForm(forms.Form):
    rank = forms.IntegerField(
        required=False, min_value=1, max_value=2**31, help_text="1, the default, is the best."
    )
    top = forms.IntegerField(required=False, min_value=1, max_value=MOST_AT_ONCE)

    def clean(self) -> None:
        if self.cleaned_data.get("rank") and self.cleaned_data.get("top"):
            raise forms.ValidationError("Give rank or top, not both.")


@dataclass(frozen=True)
class Result:
    rank: int
    candidate: Candidate

    @property
    def files(self) -> dict[str, str]:
        """Under names that say which run and rank they are."""
        stem = f"run{self.candidate.run_id}_rank{self.rank:02}"
        files = self.candidate.source.files
        if len(files) == 1:
            return {stem + posixpath.splitext(safe_path(name))[1]: text for name, text in files.items()}
        return {f"{stem}/{safe_path(name)}": text for name, text in files.items()}


def ranked(run: Run, *, rank: int | None, top: int | None) -> Iterator[Result]:
    first = rank or 1
    ids = list(leaderboard(run).values_list("pk", flat=True)[first - 1 : top or first])
    if not ids:
        count = leaderboard(run).count()
        raise InvalidArgumentError(
            f"Run {run.pk} has {count} distinct valid candidates, so there is no rank {first}."
        )
    rows = Candidate.objects.filter(pk__in=ids).order_by(*best_first(run)).select_related("source")
    return (Result(place, candidate) for place, candidate in enumerate(rows.iterator(chunk_size=20), first))


def download(run: Run, *, rank: int | None, top: int | None) -> FileResponse:
    """One rank of one file as that file, and anything more as a zip with the scores beside it."""
    results = ranked(run, rank=rank, top=top)
    if not top:
        only = next(results)
        if len(only.files) == 1:
            [(name, text)] = only.files.items()
            return attachment(BytesIO(text.encode()), name)
        results = iter([only])
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED) as archive:
        scores = []
        for result in results:
            scores.append(
                {"rank": result.rank, "number": result.candidate.number, "score": result.candidate.score}
            )
            for name, text in result.files.items():
                archive.writestr(name, text)
        archive.writestr("scores.json", json.dumps(scores, indent=2))
    spool.seek(0)
    return attachment(spool, f"run{run.pk}_top{top}.zip" if top else f"run{run.pk}_rank{rank or 1:02}.zip")


def download_artifact(artifact: Artifact) -> FileResponse:
    return attachment(blobs.open_blob(artifact.digest), artifact.name)
