"""A candidate inside the folder that its run was launched from, ready to run again."""

import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from django import forms
from django.http import FileResponse

from portal.downloads import attachment
from portal.errors import InvalidArgumentError
from portal.files import Incoming, safe_path, text_file
from portal.plugins import Registry
from runs.finding.candidates import whole_number
from runs.models import Candidate, Run
from runs.selectors import leaderboard

ABOUT = "WINNER.md"


@dataclass(frozen=True)
class Kit:
    files: Mapping[str, Incoming]
    """The whole folder, with the candidate in the place of the seed."""
    command: str
    """What runs it again, from inside the folder."""


@dataclass(frozen=True)
class KitMaker:
    make: Callable[[Run, dict[str, str]], Kit | None]
    """Given a run and a candidate's files. None for a run that the plugin did not launch."""


kit_makers = Registry("maker of a winner's folder", KitMaker)


class WinnerQuery(forms.Form):
    number = whole_number("A candidate to take in place of the best.")


def download(run: Run, *, number: int | None) -> FileResponse:
    rows = leaderboard(run) if number is None else run.candidates.filter(number=number)
    if not (candidate := rows.first()):
        missing = "valid candidate" if number is None else f"candidate {number}"
        raise InvalidArgumentError(f"Run {run.pk} has no {missing}.")
    texts = {safe_path(name): text for name, text in candidate.source.files.items()}
    if not texts:
        raise InvalidArgumentError(f"Skerry has no text of candidate {candidate.number}.")
    kit = next(filter(None, (maker.make(run, texts) for maker in kit_makers.values())), None)
    files = kit.files if kit else {path: text_file(path, text) for path, text in texts.items()}
    about = text_file(ABOUT, _about(run, candidate, kit))  # it replaces that of an earlier winner
    stem = f"run{run.pk}_candidate{candidate.number}"
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(spool, "w") as archive:
        for path, file in {**files, ABOUT: about}.items():
            entry = zipfile.ZipInfo(f"{stem}/{path}", time.localtime()[:6])
            entry.external_attr = (0o100755 if file.executable else 0o100644) << 16
            entry.file_size, entry.compress_type = file.size, _compression(file)
            with file.open() as source, archive.open(entry, "w") as target:
                shutil.copyfileobj(source, target)
    spool.seek(0)
    return attachment(spool, f"{stem}.zip")


def _compression(file: Incoming) -> int:
    """Large files are data, which takes longer to compress than to send."""
    return zipfile.ZIP_DEFLATED if file.size < 1 << 20 else zipfile.ZIP_STORED


def _about(run: Run, candidate: Candidate, kit: Kit | None) -> str:
    verdict = f"scored {candidate.score!r}" if candidate.valid else "is not valid"
    if candidate.flag:
        verdict += f", and was set aside: {candidate.get_flag_display().lower()}"
    again = (
        f"It stands in the place of the seed. To search on from it, run this here:\n\n    {kit.command}"
        if kit
        else "The run was not launched from Skerry, which therefore has no evaluator or configuration to add."
    )
    return f"Candidate {candidate.number} of run {run.pk} {verdict}.\n\n{again}\n"
