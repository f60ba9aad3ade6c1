from typing import Any

from django import forms

from experiments.config import WEEK_SECONDS
from experiments.famou import configs, submitting
from experiments.famou.hybrid.loop import MOST_CONCURRENT
from experiments.famou.models import BACKEND, Place
from experiments.launchers import LaunchPageForm
from experiments.models import Version
from portal.forms import TextField, key_field


class AccountForm(forms.Form):
    connection = forms.IntegerField(
        required=False, min_value=1, max_value=2**62, help_text="Needed if the team has several."
    )
    base_url = forms.CharField(
        required=False, max_length=500, help_text="An approved address to use instead."
    )
    api_key = key_field("A key for base_url, private to you.")


class TeamAccountForm(AccountForm):
    team = forms.CharField(required=False, help_text="Needed if you are in several.")


class ListForm(TeamAccountForm):
    status = forms.CharField(required=False, help_text="Only experiments with this status, such as RUNNING.")


class AdoptForm(TeamAccountForm):
    exp_id = forms.CharField(max_length=200, help_text="The experiment's id on Famou.")


class AllowanceForm(forms.Form):
    evaluation_wait_hours = forms.IntegerField(
        min_value=configs.USUAL_MOST_EVALUATION_HOURS,
        max_value=configs.MOST_EVALUATION_HOURS,
        label="Limit on evaluation_wait_hours",
        help_text="Famou's guide allows 48 and its SDK 120. Raise it if your account accepts more.",
    )


class SubmitForm(forms.Form):
    cloud_name = forms.RegexField(
        r"\A[A-Za-z0-9_]+\Z",
        required=False,
        strip=True,
        max_length=configs.NAME_LENGTH,
        help_text=f"Letters, digits and underscores, at most {configs.NAME_LENGTH}.",
        error_messages={"invalid": f"Use letters, digits and underscores, at most {configs.NAME_LENGTH}."},
    )
    mode = forms.ChoiceField(
        required=False,
        choices=[
            ("normal", "Normal: upload the folder, and Famou runs the evaluator"),
            ("hybrid", "Hybrid: upload only the config, program and prompt"),
        ],
    )
    evaluator_on = forms.ChoiceField(
        required=False,
        choices=Place.choices,
        label="Where the hybrid evaluator runs",
        help_text="For data that must stay on your machine, use skerry run --evaluator-on here.",
    )
    max_concurrent = forms.IntegerField(
        required=False, min_value=1, max_value=MOST_CONCURRENT, initial=1, label="Hybrid evaluations at once"
    )
    test_timeout = forms.FloatField(
        required=False,
        min_value=0.001,
        max_value=WEEK_SECONDS,
        initial=configs.TEST_SECONDS,
        label="Seconds for the hybrid local test",
        help_text="The seed must get a valid score before anything is uploaded.",
    )


class OptionsForm(AccountForm, SubmitForm):
    save_connection = forms.BooleanField(required=False, help_text="Keep base_url and api_key for the team.")


class PageForm(LaunchPageForm, SubmitForm):
    connection = forms.TypedChoiceField(coerce=int)

    field_order = ["name", "connection"]

    def __init__(self, *args: Any, version: Version, **kwargs: Any) -> None:
        super().__init__(*args, version=version, **kwargs)
        team, field = version.experiment.team, self.fields["connection"]
        assert isinstance(field, forms.ChoiceField)
        stored = team.connections.filter(kind=BACKEND, private_to=None)
        field.choices = [(each.pk, each.name) for each in stored]
        field.help_text = (
            "" if stored else "The team has none for Famou. An owner adds one under Connections."
        )
        self.initial = {
            "cloud_name": submitting.suggest_name(team, version.experiment.name),
            "mode": "hybrid" if version.config.cloud_type == "hybrid" else "normal",
            "evaluator_on": Place.PORTAL if version.config.evaluator in version.files else Place.HERE,
        }


class ContinueForm(forms.Form):
    iterations = forms.IntegerField(
        min_value=10, max_value=500, initial=50, label="More iterations", help_text="From 10 to 500."
    )


class UpdateForm(forms.Form):
    max_iterations = forms.IntegerField(required=False, min_value=1, help_text="It can only rise.")
    prompt = TextField("Left empty, it stays as it is.", 12)
    config = TextField(
        rows=3,
        label="Edited config.yaml",
        help_text="Optional, unless the experiment was adopted. Only its max_iterations can take effect.",
    )
    hashes = forms.JSONField(
        required=False,
        widget=forms.HiddenInput,
        help_text="Paths of local files, to their MD5. Those that differ are reported as ignored.",
    )

    def clean_hashes(self) -> Any:
        if not isinstance(self.cleaned_data["hashes"], dict | None):
            raise forms.ValidationError("Give an object of paths and hashes.")
        return self.cleaned_data["hashes"]


class TopForm(forms.Form):
    top = forms.IntegerField(required=False, min_value=1, max_value=1000, help_text="Default: 20.")
