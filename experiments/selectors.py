import posixpath

from django.db.models import QuerySet
from django.http import FileResponse, Http404

from experiments.models import Experiment, Pin, Version
from fleet.models import Job
from portal.downloads import attachment
from portal.files import Incoming
from runs.models import Run
from runs.registries import Fact


def file_of(version: Version, path: str) -> Incoming:
    if path not in version.files:
        raise Http404(f"Version {version.number} has no such file.")
    return version.files[path]


def download_file(version: Version, path: str) -> FileResponse:
    return attachment(file_of(version, path).open(), posixpath.basename(path))


def evaluations(experiment: Experiment) -> QuerySet[Job]:
    """Those asked for one at a time, rather than by a search."""
    return Job.objects.filter(evaluator__version__experiment=experiment, search=None)


def describe(run: Run) -> list[Fact]:
    pin = Pin.objects.select_related("version__experiment").filter(run=run).first()
    return [Fact("Experiment", str(pin.version), pin.version.get_absolute_url())] if pin else []
