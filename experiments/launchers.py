"""The ways an experiment can be run. The launch page, the endpoint and `skerry run` follow from these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms

from experiments.models import Version
from portal.models import User
from portal.plugins import Registry
from portal.previews import Preview
from runs.forking import start_from_field
from runs.models import Run


class LaunchPageForm(forms.Form):
    """The launch page's form for one backend."""

    name = forms.CharField(max_length=120, required=False, label="Name of the run")
    start_from = start_from_field()

    def __init__(self, *args: Any, version: Version, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].initial = version.experiment.name

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name != "name"}


@dataclass(frozen=True)
class Launcher:
    label: str
    options_form: type[forms.Form]
    page_form: type[LaunchPageForm]
    preview: Callable[[User, Version, str, dict[str, Any]], Preview]
    """What a launch would do. It comes before every launch, and is all that a dry run does."""
    launch: Callable[[User, Version, str, dict[str, Any]], Run]
    """Called in a transaction. It records what is wanted; workers do the rest."""
    submit: str = "Launch"
    test_notes: Callable[[Version], list[str]] = lambda version: []
    """What a test of this folder should also say, if the folder is meant for this backend."""


launchers = Registry("backend for experiments", Launcher)


def notes_on_test(version: Version) -> list[str]:
    return [note for launcher in launchers.values() for note in launcher.test_notes(version)]
