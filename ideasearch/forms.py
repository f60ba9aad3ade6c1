"""A search's input, for its page and its endpoint. The names are those of the `ideasearch` blueprint."""

import json
import re
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.core.validators import RegexValidator

from fleet.forms import CapsForm
from ideasearch import bundled
from ideasearch.keys_file import read_keys
from ideasearch.magnus import generating
from portal.errors import InvalidArgumentError
from portal.files import decode_text
from portal.forms import TextField, key_field
from portal.limits import CONFIG_BYTES
from runs.forking import start_from_field

MOST_MODELS = 50
BACKENDS = [("fleet", "Our own workers"), ("magnus", "A Magnus station")]


class ListField(forms.CharField):
    """A JSON array, or text with commas. Repeats stay: one model can be asked at two temperatures."""

    def __init__(self, item: forms.Field, help_text: str, **options: Any) -> None:
        super().__init__(required=False, help_text=help_text, **options)
        self._item = item

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[Any]:
        items = value if isinstance(value, list) else re.split("[,，]", "" if value is None else str(value))
        if len(items) > MOST_MODELS:
            raise forms.ValidationError(f"Give at most {MOST_MODELS}.")
        return [self._item.clean(item) for item in items if str(item).strip()]


class KeysField(forms.Field):
    """An api_keys.json: the file, or its object. No page shows it again."""

    widget = forms.FileInput(attrs={"accept": ".json"})

    def clean(self, value: Any) -> dict[str, Any] | None:
        try:
            if isinstance(value, UploadedFile):
                CONFIG_BYTES.check(value.size or 0, "The keys file")
                value = decode_text(value.read(), "The keys file")
            if value is None:
                return None
            text = (
                value
                if isinstance(value, str)
                else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            )
            return read_keys(text, "The keys file")
        except InvalidArgumentError as error:
            raise forms.ValidationError(str(error)) from None


def _count(most: int, help_text: str, least: int = 1, **options: Any) -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=least, max_value=most, help_text=help_text, **options)


def _timeout() -> forms.FloatField:
    return forms.FloatField(
        required=False,
        min_value=0.1,
        max_value=10**6,
        label="Time limit",
        help_text="Seconds for one evaluation.",
    )


class StationForm(forms.Form):
    team = forms.CharField(required=False, help_text="Needed if you are in several.")
    station = _count(2**62, "The team's connection to a station. Needed if there are several.")
    station_address = forms.CharField(required=False, max_length=500, help_text="Or an approved address.")
    station_token = key_field("A token for station_address, private to you and this run.")


class SizeForm(forms.Form):
    backend = forms.ChoiceField(required=False, choices=BACKENDS, label="Run on", help_text="")
    initial_ideas = TextField("At least one. Put a line of --- between two.", 6, label="Seeds")
    models = ListField(
        forms.CharField(max_length=220),
        "Names, with commas between. The tuner is free, and only changes numbers.",
    )
    evaluator_blueprint_id = forms.CharField(
        required=False,
        max_length=200,
        label="Evaluator blueprint",
        help_text="Pick one from the station's list. On our own workers it replaces the Python evaluator.",
    )
    islands = _count(1000, "Separate populations.")
    cycles = _count(10_000, "Ideas migrate between them.")
    interactions = _count(10_000, "Calls for each island in a cycle.")
    concurrency = _count(1024, "Calls at once. Default: 3 an island.")
    rounds = _count(100, "Over 1 makes an automatic chain.")

    def clean(self) -> dict[str, Any]:
        """Only what was given, since the rest comes from an example, an earlier round or the defaults."""
        given = {
            name: value
            for name, value in self.cleaned_data.items()
            if name in self.data or name in self.files
        }
        may_be_cleared = (
            "system_prompt",
            "evaluator_blueprint_id",
            "target",
            "max_cost",
            "initial_ideas",
            "prologue",
            "epilogue",
        )
        return {
            name: value
            for name, value in given.items()
            if value not in (None, "", []) or name in may_be_cleared
        }


class SearchForm(StationForm, SizeForm):
    name = forms.CharField(required=False, max_length=200)
    example = forms.ChoiceField(
        required=False, choices=[(name, name) for name in bundled.NAMES], help_text="Gives what is left out."
    )
    from_run = _count(2**62, "A finished run. Its best ideas are the seeds, and it gives what is left out.")
    like_run = _count(2**62, "A search to launch again. It gives what is left out, its seeds too.")
    start_from = start_from_field()
    prologue = TextField("The task. It comes before the examples.", 6)
    epilogue = TextField("What to answer with. It comes after them.", 2)
    system_prompt = TextField("Optional.", 2)
    model_temperatures = ListField(
        forms.FloatField(min_value=0, max_value=100),
        "One for all, or one for each. Default: 1.",
        label="Temperatures",
    )
    api_keys = KeysField(
        required=False,
        label="Keys file",
        help_text="An api_keys.json, in place of the team's connections. Each model must be a key of it.",
    )
    connection = _count(2**62, "Needed if several of the team's connections offer a model.")
    base_url = forms.CharField(
        required=False, max_length=500, help_text="An approved address for the models."
    )
    api_key = key_field("A key for base_url, private to you and this run.")
    save_connection = forms.BooleanField(
        required=False, help_text="Keep the keys that are given for the team."
    )
    evaluator = TextField(
        'evaluate(idea) returns a number, or {"score": ..., "info": ...}.', 14, label="Python evaluator"
    )
    timeout = _timeout()
    seed = _count(2**31 - 1, "Reproduces a search at concurrency 1.", 0, label="Random seed")
    max_cost = CapsForm.base_fields["max_cost"]
    top = _count(1000, "Best distinct ideas that seed a round.", label="Ideas to carry")
    target = forms.FloatField(required=False, label="Target score", help_text="A chain stops on reaching it.")


class AdoptForm(StationForm):
    job_id = forms.RegexField(
        r"\A[0-9A-Za-z_-]{1,64}\Z", strip=True, label="Job id", help_text="As the station shows it."
    )
    name = forms.CharField(required=False, max_length=200, help_text="The run's name.")


class RegisterForm(StationForm):
    blueprint_id = forms.CharField(
        max_length=100,
        validators=[
            RegexValidator(r"\A[A-Za-z0-9][\w-]*\Z", "Use letters, digits, - and _.", flags=re.ASCII)
        ],
        help_text="Such as my-eval.",
    )
    evaluator = TextField(
        'evaluate(idea) returns a number, or {"score": ..., "info": ...}.',
        16,
        required=True,
        label="Python evaluator",
    )
    timeout = _timeout()
    image = forms.CharField(
        required=False,
        max_length=500,
        help_text=f"It must have python3 and what the evaluator imports. Default: {generating.IMAGE}.",
    )
    repository = forms.RegexField(
        r"\A[\w.-]+/[\w.-]+\Z",
        required=False,
        help_text=f"Each job clones one from GitHub. Default: {generating.REPOSITORY}.",
    )
    overwrite = forms.BooleanField(required=False, help_text="Replace a blueprint that has this id.")
