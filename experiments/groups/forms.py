from django import forms

from experiments.forms import VersionForm
from experiments.on_fleet import SizeForm
from fleet.forms import RARE_CAPS, CapsForm, ModelForm
from portal.forms import NamesField
from portal.prices import PricesField
from runs.forking import start_from_field

USUAL_SEEDS, MOST_RUNS = 3, 100


class GroupForm(CapsForm, SizeForm):
    name = forms.CharField(required=False, max_length=80, label="Name of the group")
    models = NamesField(
        help_text="Separated by commas. Each gets runs of its own. The tuner is a free baseline."
    )
    seeds = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_RUNS,
        initial=USUAL_SEEDS,
        help_text=f"Runs for each model. Default: {USUAL_SEEDS}.",
    )
    start_from = start_from_field()

    field_order = ["name", "models", "seeds", "max_candidates", "max_cost", "concurrency"]
    folded = {*RARE_CAPS, "concurrency", "start_from"}


class ApiGroupForm(GroupForm, ModelForm, VersionForm):
    experiment = forms.IntegerField(min_value=1, max_value=2**62)
    prices = PricesField("For a key of your own.")
    model = None  # type: ignore[assignment]
