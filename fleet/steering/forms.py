from typing import Any

from django import forms

from fleet.forms import MOST_CANDIDATES, ChangeCapsForm
from portal.forms import TextField, TextsField

HINT_LENGTH = 2000


def _number(**options: Any) -> forms.IntegerField:
    return forms.IntegerField(min_value=0, max_value=2 * MOST_CANDIDATES, **options)


class PromptForm(forms.Form):
    prompt = TextField("The system message, or in a text search the prologue.", 18, required=True)


class HintForm(forms.Form):
    hint = TextField("Shown in every prompt from now on.", 4, max_length=HINT_LENGTH)
    clear = forms.BooleanField(required=False, label="Withdraw the earlier hints")

    def clean(self) -> None:
        if not (self.errors or self.cleaned_data["hint"].strip() or self.cleaned_data["clear"]):
            raise forms.ValidationError("Give a hint.")


class BudgetForm(ChangeCapsForm):
    max_candidates = _number(
        required=False, label="Candidates", help_text="Proposals in all, with those made."
    )

    field_order = ["max_candidates"]


class InjectForm(forms.Form):
    program = TextField("The text of the main file. It is scored, and every island gets it.", 24)
    texts = TextsField("Of other evolved files, by their paths.")
    parent = _number(
        required=False,
        help_text="The candidate that it is based on, if any. Files not given are its, or the best's.",
    )


class BanForm(forms.Form):
    candidate = _number(help_text="Its number. Its descendants are banned with it.")
