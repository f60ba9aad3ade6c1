from typing import Any

from django import forms
from django.db.models import QuerySet

from portal.forms import key_field
from portal.models import Team, User
from runs.alerts.models import Alert, Destination, Kind
from runs.alerts.registries import notifiers


class AlertsQuery(forms.Form):
    kind = forms.ChoiceField(required=False, choices=Kind.choices, help_text=", ".join(Kind.values))
    open = forms.BooleanField(required=False, help_text="Only those that need attention.")


def matching(user: User, *, kind: str, open: bool) -> QuerySet[Alert]:
    alerts = (Alert.needing_attention(user) if open else Alert.visible_to(user)).select_related("team")
    return alerts.filter(kind=kind) if kind else alerts


class DestinationForm(forms.Form):
    name = forms.CharField(max_length=80)
    notifier = forms.ChoiceField(
        required=False, label="Sent by", choices=lambda: [(name, it.label) for name, it in notifiers.items()]
    )
    address = key_field(
        "An Apprise URL, such as mailtos://user:password@example.org?to=team@example.org, "
        "jsons://example.org/hook, or a Slack or Discord webhook. Stored encrypted and never shown again. "
        "Leave it empty to keep the stored one."
    )
    team = forms.ChoiceField(
        required=False,
        choices=lambda: [("", "Every team"), *Team.objects.values_list("name", "name")],
        help_text="Whose alerts it gets.",
    )
    kinds = forms.MultipleChoiceField(
        required=False, choices=Kind.choices, widget=forms.CheckboxSelectMultiple, help_text="Empty for all."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if len(notifiers) == 1:
            self.fields["notifier"].widget = forms.HiddenInput()

    @staticmethod
    def values_of(destination: Destination) -> dict[str, Any]:
        team = destination.team.name if destination.team else ""
        return {
            "name": destination.name,
            "notifier": destination.notifier,
            "team": team,
            "kinds": destination.kinds,
        }
