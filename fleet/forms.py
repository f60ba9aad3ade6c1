import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.conf import settings

from fleet.plan import Caps
from fleet.providers.base import providers
from portal.forms import NamesField, key_field
from portal.models import Connection, Team

MOST_CANDIDATES = 10**9
RARE_CAPS = {"max_total_tokens", "max_seconds", "target_score", "patience"}


class ModelForm(forms.Form):
    """Which model proposes, and where it is served."""

    model = forms.CharField(required=False, max_length=200, help_text="A model's name, or tuner.")
    connection = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=2**62,
        help_text="Needed if several connections offer the model.",
    )
    base_url = forms.CharField(
        required=False, max_length=500, help_text="An approved address to use instead."
    )
    api_key = key_field("A key for base_url, private to you and this run.")
    save_connection = forms.BooleanField(required=False, help_text="Keep base_url and api_key for the team.")


def model_choices(team: Team) -> list[tuple[str, Any]]:
    """A menu of every model the team can use, with values for `read_model_choice`."""
    kinds = [provider.connection_kind for provider in providers.values()]
    connections = Connection.objects.filter(team=team, private_to=None, kind__in=kinds)
    built_in = [(f":{name}", f"{name} ({p.label})") for name, p in providers.items() if not p.connection_kind]
    return [
        ("", "Choose a model"),
        *[
            (c.name, [(f"{c.pk}:{name}", name) for name in c.model_names])
            for c in connections
            if c.model_names
        ],
        ("Built in", built_in),
    ]


def read_model_choice(value: str) -> dict[str, Any]:
    connection, _, model = value.partition(":")
    return {"model": model, "connection": int(connection) if connection else None}


class CapsForm(forms.Form):
    """The fields of fleet.plan.Caps."""

    max_cost = forms.FloatField(
        required=False, min_value=1e-6, max_value=1e7, label="Cap on cost", help_text="In US dollars."
    )
    max_total_tokens = forms.IntegerField(
        required=False, min_value=1, max_value=10**15, label="Cap on tokens", help_text="Prompts and replies."
    )
    max_seconds = forms.FloatField(
        required=False, min_value=1e-3, max_value=1e9, label="Cap on time", help_text="Seconds of running."
    )
    target_score = forms.FloatField(required=False, help_text="Stop once the best has this score.")
    patience = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=10**7,
        help_text="Stop after this many candidates with no new best.",
    )

    folded: set[str] = set()
    """The fields that a page keeps under "More options"."""

    def is_unfolded(self) -> bool:
        """Nothing that will apply to the run is out of sight."""
        return any(self[name].value() not in (None, "", []) for name in self.folded)


def caps_with(caps: Caps, values: Mapping[str, Any]) -> Caps:
    """The given ones replace those that were there, and the ones to `lift` go."""
    given = {name: values[name] for name in Caps.model_fields if values.get(name) is not None}
    return caps.model_copy(update=given | dict.fromkeys(values.get("lift", ())))


class ChangeCapsForm(CapsForm):
    lift = NamesField(
        required=False, label="Caps to lift", help_text=f"Any of {', '.join(Caps.model_fields)}."
    )

    def clean_lift(self) -> list[str]:
        names = [name.replace("-", "_") for name in self.cleaned_data["lift"]]
        if unknown := set(names) - set(Caps.model_fields):
            raise forms.ValidationError(f"There is no cap {min(unknown)!r}. {self.fields['lift'].help_text}")
        return names


class ContinueForm(ChangeCapsForm):
    iterations = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=10**7,
        label="More iterations",
        help_text="Each is one candidate per island.",
    )
    candidates = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_CANDIDATES,
        label="Or more candidates",
        help_text="A number of proposals.",
    )

    field_order = ["iterations", "candidates"]
    folded = {*RARE_CAPS, "lift"}

    def clean(self) -> None:
        if self.cleaned_data.get("iterations") and self.cleaned_data.get("candidates"):
            raise forms.ValidationError("Give either iterations or candidates.")


class KeyForm(forms.Form):
    api_key = key_field("In place of the key that you launched it with, for the same address.")
    api_key.required, api_key.label = True, "Key"


class PathsField(forms.CharField):
    """Absolute paths: a JSON array, or one to a line."""

    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        paths = [
            line.strip() for line in super().clean(self.prepare_value(value)).splitlines() if line.strip()
        ]
        for path in paths:
            if not PurePosixPath(path).is_absolute():
                raise forms.ValidationError(f"{path!r} is not an absolute path.")
            if PurePosixPath(posixpath.normpath(path)).is_relative_to(settings.HOME):
                raise forms.ValidationError(
                    f"{path!r} is inside Skerry's own data, which no evaluator may read."
                )
        return paths


class GrantForm(forms.Form):
    network = forms.BooleanField(
        required=False, help_text="Candidates get it too, and reach what the worker can."
    )
    gpu = forms.BooleanField(required=False, label="GPU")
    read_paths = PathsField(
        required=False, label="Read-only paths", help_text="On the workers, one to a line."
    )
