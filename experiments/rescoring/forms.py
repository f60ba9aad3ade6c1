from typing import Any

from django import forms

from experiments.forms import VersionForm
from runs.models import Run

USUAL_TOP, MOST_TOP = 10, 100


class RescoreForm(forms.Form):
    experiment = forms.CharField(max_length=120, help_text="The name or id of one of the team's experiments.")
    version = VersionForm.base_fields["version"]
    top = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_TOP,
        initial=USUAL_TOP,
        help_text=f"How many of the best candidates, up to {MOST_TOP}.",
    )
    holdout = forms.BooleanField(required=False, label="Use the experiment's hold-out evaluator")


class RescorePageForm(RescoreForm):
    def __init__(self, *args: Any, run: Run, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = list(run.team.experiments.values_list("name", flat=True))
        field = self.fields["experiment"]
        field.widget = forms.Select(choices=[(name, name) for name in names])
        field.initial = run.pin.version.experiment.name if hasattr(run, "pin") else None
        field.help_text = "" if names else "The team has none yet. Upload one that has the evaluator first."
