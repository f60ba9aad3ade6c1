from typing import Any

from django import forms

from fleet.forms import MOST_CANDIDATES, ChangeCapsForm
from portal.forms import TextField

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
    files = forms.JSONField(
        required=False, widget=forms.HiddenInput, help_text="Texts of other evolved files, by path."
    )
    parent = _number(
        required=False,
        help_text="The candidate that it is based on, if any. Files not given are its, or the best's.",
    )

    def clean_files(self) -> dict[str, str]:
        files = self.cleaned_data["files"] or {}
        if not (isinstance(files, dict) and all(isinstance(text, str) for text in files.values())):
            raise forms.ValidationError("Give an object of paths and texts.")
        return {path: self.fields["program"].clean(text) for path, text in files.items()}


class BanForm(forms.Form):
    candidate = _number(help_text="Its number. Its descendants are banned with it.")
