"""What the address of each view can say, for its page and its endpoint."""

from typing import Any

from django import forms

from portal.forms import NamesField
from runs.finding.candidates import whole_number

MOST_RUNS = 50
GOALS = [("high", "Higher is better"), ("low", "Lower is better")]


class LineageQuery(forms.Form):
    at = whole_number("The candidate in hand. By default, the path's end.")
    to = whole_number("The candidate at which the path ends. By default, the best.")


class ScatterQuery(forms.Form):
    x = forms.CharField(required=False, strip=False, help_text="A metric's name.")
    y = forms.CharField(required=False, strip=False, help_text="By default, score.")
    x_goal = forms.ChoiceField(required=False, choices=GOALS, help_text="high or low. By default, a guess.")
    y_goal = forms.ChoiceField(required=False, choices=GOALS, help_text="high or low. By default, a guess.")


class RunsField(NamesField):
    widget = forms.MultipleHiddenInput  # runs=1,2 and runs=1&runs=2 alike

    def clean(self, value: Any) -> list[Any]:
        given = super().clean(value)
        if not 0 < len(given) <= MOST_RUNS:
            raise forms.ValidationError(f"Compare from 1 to {MOST_RUNS} runs at once.")
        return list(dict.fromkeys(map(forms.IntegerField(min_value=1, max_value=10**17).clean, given)))


class CompareQuery(forms.Form):
    runs = RunsField(help_text=f"The ids of up to {MOST_RUNS} runs, with commas.")
    a = whole_number("One of the two whose setups and winners are compared. By default, the first.")
    b = whole_number("The other. By default, the second.")
