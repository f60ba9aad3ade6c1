from django.db.models import QuerySet

from experiments.rescoring.models import Rescoring
from runs.models import Run


def rescorings(run: Run) -> QuerySet[Rescoring]:
    return run.rescorings.select_related("version__experiment", "created_by").prefetch_related("rows")
