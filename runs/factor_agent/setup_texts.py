"""A campaign's latest config, for comparing runs."""

from runs.analysis.setups import CONFIG, Setup
from runs.factor_agent.models import Document, DocumentKind
from runs.models import Run


def texts(run: Run) -> dict[str, str]:
    configs = Document.objects.filter(campaign__run=run, kind=DocumentKind.CONFIG).order_by("-number")
    return {CONFIG: configs.values_list("text", flat=True).first() or ""}


SETUP = Setup(texts)
