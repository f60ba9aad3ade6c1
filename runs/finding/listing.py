"""The list of runs, filtered and sorted. Its page, the API and exports all ask here."""

from typing import Any

from django import forms
from django.db.models import F, Q, QuerySet

from portal.models import User
from portal.periods import PeriodForm, within_period
from runs.finding.notes import TagField, saying, tagged
from runs.models import ACTIVE, Annotation, Run, RunState

SORTED_BY = ("id", "name", "state", "backend", "best_score", "candidates", "cost", "created_at", "ended_at")


class RunQuery(PeriodForm):
    q = forms.CharField(
        required=False,
        max_length=200,
        help_text="Words that are all in its name, note and tags, or in a note on one of its candidates.",
    )
    state = forms.ChoiceField(required=False, choices=[("", "Any state"), *RunState.choices])
    backend = forms.CharField(required=False, max_length=40)
    team = forms.CharField(required=False, max_length=80)
    created_by = forms.CharField(required=False, max_length=150, help_text="A user name.")
    tag = TagField()
    starred = forms.BooleanField(required=False)
    archived = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Not archived"),
            ("true", "Archived"),
            ("any", "Archived or not"),
            ("false", "Not archived"),
        ],
        help_text="false (the default), true or any.",
    )
    ordering = forms.ChoiceField(
        required=False,
        choices=[(sign + name, sign + name) for name in SORTED_BY for sign in ("", "-")],
        help_text=f"One of {', '.join(SORTED_BY)}, with - before it for descending. The default is -id.",
    )


def matching_runs(user: User, query: dict[str, Any]) -> QuerySet[Run]:
    lookups = {"state": "state", "backend": "backend", "starred": "starred"}
    lookups |= {"team": "team__name", "created_by": "created_by__username"}
    rows = Run.visible_to(user).filter(
        tagged(query["tag"]),
        within_period("created_at", query),
        **{lookup: query[name] for name, lookup in lookups.items() if query[name]},
    )
    if query["q"]:
        noted = Annotation.objects.filter(saying(query["q"])).values("run")
        rows = rows.filter(saying(query["q"], "name") | Q(pk__in=noted))
    if query["archived"] == "true":
        rows = rows.filter(archived=True)
    elif query["archived"] != "any":
        rows = rows.filter(Q(archived=False) | Q(state__in=ACTIVE))  # one that spends again must be seen
    ordering = query["ordering"] or "-id"
    if ordering.endswith("id"):
        return rows.order_by(ordering)
    field = F(ordering.lstrip("-").replace("candidates", "candidate_count"))
    return rows.order_by((field.desc if ordering[0] == "-" else field.asc)(nulls_last=True), "-id")
