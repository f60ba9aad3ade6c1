from django import forms

from experiments.on_fleet import SizeForm
from fleet.forms import RARE_CAPS, CapsForm, ModelForm
from portal.forms import NamesField
from portal.prices import PricesField
from runs.forking import start_from_field

MOST_RUNS = 100


class GroupForm(CapsForm, SizeForm):
    name = forms.CharField(required=False, max_length=80, label="Name of the group")
    models = NamesField(
        help_text="Separated by commas. Each gets runs of its own. The tuner is a free baseline."
    )
    seeds = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_RUNS,
        initial=3,
        help_text="Runs for each model. Default: 3.",
    )
    start_from = start_from_field()

    field_order = ["name", "models", "seeds", "max_candidates", "max_cost", "concurrency"]
    folded = {*RARE_CAPS, "concurrency", "start_from"}


class ApiGroupForm(GroupForm, ModelForm):
    experiment = forms.IntegerField(min_value=1, max_value=2**62)
    version = forms.IntegerField(
        required=False, min_value=1, max_value=2**31 - 1, help_text="Default: the latest."
    )
    prices = PricesField("For a key of your own.")
    model = None  # type: ignore[assignment]
