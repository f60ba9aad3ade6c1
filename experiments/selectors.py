import posixpath
from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse, Http404
from django.urls import reverse
from pydantic import BaseModel, Field, ValidationError

from experiments.models import Experiment, Pin, Version
from fleet.models import Job
from portal.downloads import attachment
from portal.errors import InvalidArgumentError
from portal.files import Incoming
from portal.models import User
from runs.forking import Destination, Offer
from runs.models import Run
from runs.registries import Fact


def file_of(version: Version, path: str) -> Incoming:
    if path not in version.files:
        raise Http404(f"Version {version.number} has no file {path[:200]!r}.")
    return version.files[path]


def download_file(version: Version, path: str) -> FileResponse:
    return attachment(file_of(version, path).open(), posixpath.basename(path))


def evaluations(experiment: Experiment) -> QuerySet[Job]:
    """Those asked for one at a time, rather than by a search."""
    return Job.objects.filter(evaluator__version__experiment=experiment, search=None)


def describe(run: Run) -> list[Fact]:
    pin = Pin.objects.select_related("version__experiment").filter(run=run).first()
    if not pin:
        return []
    fork = [Fact("Forked from", pin.forked_from)] if pin.forked_from else []
    return [Fact("Experiment", str(pin.version), pin.version.get_absolute_url()), *fork]


def _destinations(run: Run) -> list[Destination]:
    """The run's own version, then the latest of each of the team's experiments."""
    own = [
        (f"{it}, like this run", it.experiment_id, f"?version={it.number}")
        for it in Version.objects.filter(pins=run.pk)
    ]
    latest = [(str(it), it.pk, "") for it in run.team.experiments.all()[:200]]
    return [
        Destination(title, reverse("experiment-launch", args=[pk]) + query)
        for title, pk, query in own + latest
    ]


FORK_OFFER = Offer(_destinations, lambda run: Pin.objects.filter(run=run).exists())


class _Unchanged(BaseModel):
    experiment: int = Field(gt=0, lt=2**62)
    version: int = Field(gt=0, lt=2**31)
    paths: list[str]


def unchanged_files(user: User, named: Any) -> list[Incoming]:
    try:
        wanted = _Unchanged.model_validate(named)
    except ValidationError:
        raise InvalidArgumentError(
            "unchanged must have an experiment, a version and a list of paths."
        ) from None
    if not (experiment := Experiment.visible_to(user).filter(pk=wanted.experiment).first()):
        raise InvalidArgumentError(f"Your teams have no experiment {wanted.experiment}.")
    version = experiment.version(wanted.version)
    return [file_of(version, path) for path in dict.fromkeys(wanted.paths)]
