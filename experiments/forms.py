from django import forms

from experiments import bundled
from experiments.config import WEEK_SECONDS
from portal.forms import TextField, TextsField
from runs.forking import start_from_field


class VersionForm(forms.Form):
    version = forms.IntegerField(
        required=False, min_value=1, max_value=2**31 - 1, help_text="Default: the latest."
    )


class ListingForm(forms.Form):
    listing = forms.JSONField(required=False, help_text="A folder's files, as [path, size] pairs.")
    config = forms.CharField(required=False, help_text="Which config file to use, if there are several.")


class UploadForm(ListingForm):
    file = forms.FileField(
        allow_empty_file=True,
        help_text="A zip, tar or tar.gz. With a listing: the contents of the wanted files, end to end.",
    )
    name = forms.CharField(
        required=False,
        max_length=120,
        help_text="An existing name makes a new version. Default: the file's name.",
    )
    team = forms.CharField(required=False, help_text="Needed if you are in several.")
    unchanged = forms.JSONField(
        required=False,
        help_text="With an archive: files left out of it, to be taken from a version that you can read, "
        'as {"experiment": ID, "version": N, "paths": [...]}.',
    )

    def clean(self) -> None:
        if self.cleaned_data.get("listing") and self.cleaned_data.get("unchanged"):
            raise forms.ValidationError("Give a listing or unchanged, not both.")


class ExampleForm(forms.Form):
    example = forms.ChoiceField(choices=bundled.choices, label="Start from")
    name = forms.CharField(required=False, max_length=120)
    team = forms.CharField(required=False)


class FileQuery(VersionForm):
    path = forms.CharField(strip=False)


class EditForm(forms.Form):
    path = forms.CharField(max_length=1024, label="File name")
    text = TextField("", 28, label="Content")
    text.widget.attrs["wrap"] = "off"
    delete = forms.BooleanField(required=False, label="Delete this file instead")
    based_on = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=2**31 - 1,
        widget=forms.HiddenInput,
        help_text="The version you read. The edit is refused if the file has changed since.",
    )

    def clean(self) -> None:
        if self.cleaned_data.pop("delete", False):
            self.cleaned_data["text"] = None
        elif "text" not in self.data:
            raise forms.ValidationError("Give the file's text, or delete.")


class EvaluateForm(VersionForm):
    program = TextField("The text to score. Default: the seed.", 28)
    seconds = forms.FloatField(
        required=False, min_value=0.001, max_value=WEEK_SECONDS, help_text="A time limit."
    )
    texts = TextsField("Where several files are evolved: texts by their paths.")


class LaunchForm(VersionForm):
    name = forms.CharField(required=False, max_length=120)
    backend = forms.CharField(required=False, help_text="Default: fleet. The other fields are its options.")
    start_from = start_from_field()
