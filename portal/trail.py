"""Reading the audit trail."""

from typing import Any

from django import forms
from django.db.models import Q, QuerySet

from portal.models import AuditEntry, User
from portal.periods import PeriodForm, within_period


class TrailQuery(PeriodForm):
    q = forms.CharField(required=False, max_length=200, help_text="Text in the target or the detail.")
    team = forms.CharField(required=False, max_length=80)
    actor = forms.CharField(required=False, max_length=150, help_text="A user name.")
    action = forms.CharField(
        required=False, max_length=60, help_text="Its start, such as run or team.set_role."
    )


def matching_entries(user: User, query: dict[str, Any]) -> QuerySet[AuditEntry]:
    lookups = {"team": "team__name", "actor": "actor__username", "action": "action__startswith"}
    rows = AuditEntry.visible_to(user).filter(
        within_period("at", query), **{lookup: query[name] for name, lookup in lookups.items() if query[name]}
    )
    if text := query["q"]:
        rows = rows.filter(Q(target__icontains=text) | Q(detail__icontains=text))
    return rows.select_related("team", "actor")
