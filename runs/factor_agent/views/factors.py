"""The accepted factors, and the snippet that tests a selection of them."""

import re

from django import forms
from django.db.models import F
from pydantic import BaseModel

from runs.factor_agent import formats, reasons, snippet
from runs.factor_agent.models import Campaign
from runs.factor_agent.views import trials
from runs.factor_agent.views.acceptance import AcceptanceReports
from runs.factor_agent.views.limits import LimitsByRound

SORTS = {
    "contribution": "Drop-one contribution",
    "round": "Round",
    "t": "Partial-IC t",
    "room": "Room under the correlation limit",
    "coverage": "Coverage",
}


class FactorQuery(forms.Form):
    sort = forms.ChoiceField(
        required=False,
        choices=list(SORTS.items()),
        help_text="By default contribution if measured, else round.",
    )


class SelectionQuery(forms.Form):
    without = forms.RegexField(
        r"\A(T\d+-\d+,?)*\Z", required=False, help_text="Ids of the factors to leave out, as in T1-01,T3-07."
    )


class Factor(trials.Placed):
    label: str
    mechanism_type: str | None
    hypothesis: str
    description: str
    code: str
    drop_one: formats.Contribution | None
    add_one: formats.Contribution | None


class Selection(BaseModel):
    factors: int
    holdout_was_opened: bool
    snippet: str


class Factors:
    """A run's factors in one order. Only those of the slice that is asked for are read in full."""

    def __init__(
        self, campaign: Campaign, limits: LimitsByRound, reports: AcceptanceReports, sort: str
    ) -> None:
        self._campaign, self._limits = campaign, limits
        measured = (reports.validation and reports.validation.contribution) or []
        self._contributions = {(row.factor, row.mode): row for row in measured}
        self.sorts = {name: title for name, title in SORTS.items() if measured or name != "contribution"}
        self.sort = sort or next(iter(self.sorts))

    def __len__(self) -> int:
        return self._campaign.accepted

    def __getitem__(self, part: slice) -> list[Factor]:
        return [
            Factor(
                **dict(trials.placed(trial, line.metrics or formats.Metrics(), self._limits[trial.round])),
                label=(label := reasons.label_of(line.text("description"), trial.round)),
                mechanism_type=line.direction.mechanism_type if line.direction else None,
                hypothesis=line.text("hypothesis"),
                description=line.text("description"),
                code=line.text("code"),
                drop_one=self._contributions.get((label, "drop_one")),
                add_one=self._contributions.get((label, "add_one")),
            )
            for trial, line in trials.with_lines(self._campaign, self._numbers(part))
        ]

    def _numbers(self, part: slice) -> list[int]:
        accepted = self._campaign.trials.filter(kind=reasons.ACCEPTED).order_by("number")
        if self.sort == "contribution":
            found = accepted.values_list("number", "description", "round")
            gains = {number: self._gain(reasons.label_of(text, at)) for number, text, at in found}
            return sorted(gains, key=lambda number: (gains[number] is None, -(gains[number] or 0)))[part]
        if self.sort == "room":
            room = self._limits.correlation_limit() - F("correlation")
            accepted = accepted.order_by(room.desc(nulls_last=True), "number")
        elif self.sort != "round":
            figure = F("score" if self.sort == "t" else "coverage")
            accepted = accepted.order_by(figure.desc(nulls_last=True), "number")
        return list(accepted.values_list("number", flat=True)[part])

    def _gain(self, label: str) -> float | None:
        row = self._contributions.get((label, "drop_one"))
        return row.difference.get("rank_ic") if row else None


def selection(campaign: Campaign, reports: AcceptanceReports, without: str) -> Selection:
    left_out = set(map(reasons.place_of, re.findall(r"T\d+-\d+", without)))
    accepted = campaign.trials.filter(kind=reasons.ACCEPTED).order_by("number")
    chosen = {
        reasons.label_of(description, number): description
        for number, slot, description in accepted.values_list("round", "slot", "description")
        if (number, slot) not in left_out
    }
    opened = not reports.holdout_sealed
    return Selection(factors=len(chosen), holdout_was_opened=opened, snippet=snippet.snippet(chosen, opened))
