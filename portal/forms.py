"""Forms describe an action's input once, for its page and for its endpoint."""

import re
from collections.abc import Mapping
from typing import Any

from django import forms

from portal.errors import InvalidArgumentError
from portal.limits import CANDIDATE_BYTES
from portal.models import Connection, Role, User
from portal.prices import PricesField
from portal.registries import connection_kinds
from portal.services.access import teams_where
from portal.services.invitations import DAYS


def cleaned(form: forms.BaseForm) -> dict[str, Any]:
    """A bound form's values, or one error that names every bad field."""
    if form.is_valid():
        return form.cleaned_data
    problems = [
        f"{message}" if name == "__all__" else f"{name}: {message}"
        for name, messages in form.errors.items()
        for message in messages
    ]
    raise InvalidArgumentError(" ".join(problems))


def refuse_unknown(form: forms.BaseForm, data: Mapping[str, Any]) -> None:
    """A misspelt option must not pass for the default."""
    if unknown := sorted(set(data) - set(form.fields)):
        raise InvalidArgumentError(
            f"Unknown option {unknown[0]!r}. Known: {', '.join(form.fields) or 'none'}."
        )


def team_field(user: User, role: Role) -> forms.Field:
    """A choice of team by name, hidden from those who have just one."""
    names = list(teams_where(user, role).values_list("name", flat=True))
    widget = forms.Select(choices=[(name, name) for name in names]) if len(names) > 1 else forms.HiddenInput()
    return forms.CharField(required=False, widget=widget)


def key_field(help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput(attrs={"autocomplete": "new-password"})
    return forms.CharField(required=False, max_length=8000, widget=widget, help_text=help_text)


class TextField(forms.CharField):
    """Text as it was written, but for a browser's line ends."""

    def __init__(self, help_text: str, rows: int, **options: Any) -> None:
        widget = forms.Textarea(attrs={"rows": rows, "spellcheck": "false"})
        super().__init__(**{"required": False, **options}, strip=False, widget=widget, help_text=help_text)

    def to_python(self, value: Any) -> str:
        if not isinstance(value, str | None):
            raise forms.ValidationError("This must be a text.")
        data = (value or "").encode(errors="replace")
        if len(data) > CANDIDATE_BYTES.value:
            raise forms.ValidationError(CANDIDATE_BYTES.refusal("It"))
        return (value or "").removeprefix("\ufeff").replace("\r\n", "\n")


class TextsField(forms.JSONField):
    """Files' texts by their paths."""

    def __init__(self, help_text: str) -> None:
        super().__init__(required=False, widget=forms.HiddenInput, help_text=help_text)

    def clean(self, value: Any) -> dict[str, str]:
        texts = super().clean(value) or {}
        if not isinstance(texts, dict):
            raise forms.ValidationError("Give each file's text under its path.")
        return {path: TextField("", 1).clean(text) for path, text in texts.items()}


class NamesField(forms.CharField):
    """A list of names: a JSON array, or text with commas or line breaks."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        text = super().clean(", ".join(map(str, value)) if isinstance(value, list) else value)
        return list(dict.fromkeys(re.findall(r"[^,，\s]+", text)))  # noqa: RUF001


class NameForm(forms.Form):
    name = forms.CharField(max_length=80)


class TokenForm(NameForm):
    days = forms.IntegerField(
        required=False, min_value=1, max_value=3650, help_text="How long it lasts. Empty means until revoked."
    )


class MemberForm(forms.Form):
    username = forms.CharField(max_length=150, label="User name")
    role = forms.TypedChoiceField(
        choices=[*Role.choices, ("none", "Remove from the team")],
        coerce=lambda value: None if value == "none" else Role(value),
        initial=Role.MEMBER,
    )


class InviteForm(forms.Form):
    label = forms.CharField(
        required=False, max_length=80, label="For", help_text="A reminder of whom it is for."
    )
    role = forms.ChoiceField(choices=Role.choices, initial=Role.MEMBER)
    days = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=30,
        initial=DAYS,
        help_text=f"How long it lasts. Default: {DAYS}.",
    )


class JoinForm(forms.Form):
    link = forms.CharField(max_length=500, help_text="An invitation's URL.")


class AddressForm(forms.Form):
    address = forms.CharField(max_length=500)


class ConnectionForm(forms.Form):
    name = forms.CharField(max_length=80)
    address = forms.CharField(
        max_length=500,
        required=False,
        help_text="Such as https://api.openai.com/v1. Leave it empty for the vendor's own address; any other "
        "needs a site administrator's approval. Changing it clears the stored key.",
    )
    key = key_field("Stored encrypted and never shown again. Leave it empty to keep the stored one.")
    model_names = NamesField(
        required=False, label="Models", help_text="The models to offer at launch, separated by commas."
    )
    prices = PricesField()
    most_calls = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=100_000,
        label="Most calls at once",
        help_text="To its models, over all runs and workers. Empty for no limit.",
    )

    @staticmethod
    def values_of(connection: Connection) -> dict[str, Any]:
        return {name: getattr(connection, name) for name in ConnectionForm.base_fields if name != "key"}


class NewConnectionForm(ConnectionForm):
    team = forms.CharField(required=False)
    kind = forms.ChoiceField(choices=lambda: [(name, kind.label) for name, kind in connection_kinds.items()])

    field_order = ["team", "kind"]
