from typing import Any

from django import forms
from pydantic import BaseModel, TypeAdapter, ValidationError

from portal.forms import team_field
from portal.models import Role, User
from runs.ingest.folders import sendable
from runs.ingest.liveness import Liveness, Process
from runs.ingest.mirrors import FilePath, Part
from runs.ingest.tails import explain


class TeamForm(forms.Form):
    team = forms.CharField(required=False)

    def __init__(self, *args: Any, user: User, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["team"] = team_field(user, Role.MEMBER)


class ArchiveForm(TeamForm):
    file = forms.FileField(
        label="Archive", help_text="A zip, tar or tar.gz with one or more run directories, at any depth."
    )


class RootForm(TeamForm):
    path = forms.CharField(
        max_length=1000, label="Folder", help_text="Its full path, which every worker must be able to read."
    )


class MirrorForm(TeamForm):
    location = forms.CharField(max_length=1300, strip=False, help_text="host:path")
    again = forms.BooleanField(required=False, help_text="Take runs in it that were deleted here, too.")


class MirroredRunForm(forms.Form):
    path = forms.CharField(required=False, strip=False, help_text="Below the mirrored folder.")
    format = forms.CharField()

    def clean_path(self) -> str:
        path: str = self.cleaned_data["path"]
        if path and not sendable(path):
            raise forms.ValidationError("Give a plain relative path of at most 1,024 bytes.")
        return path


class ShapedField(forms.JSONField):
    """JSON that pydantic checks against a type."""

    def __init__(self, shape: Any, help_text: str) -> None:
        super().__init__(required=False, help_text=help_text)
        self.adapter = TypeAdapter(shape)

    def clean(self, value: Any) -> Any:
        try:
            return self.adapter.validate_python(given) if (given := super().clean(value)) else None
        except ValidationError as error:
            raise forms.ValidationError(explain(error)) from None


class FilesForm(forms.Form):
    parts = ShapedField(
        list[Part],
        "A list of `path`, `offset` (0, or the file's size here), `size`, `checksum` (the CRC-32 of the file "
        "up to the part's end), `modified`, `stamp` and `problem`.",
    )
    removed = ShapedField(list[FilePath], "A list of paths.")
    content = forms.FileField(required=False, allow_empty_file=True, help_text="The parts, end to end.")


class Finding(BaseModel):
    process: Process
    liveness: Liveness


class ReportForm(forms.Form):
    changed = forms.BooleanField(required=False, help_text="Whether to read the run again.")
    vanished = forms.BooleanField(required=False)
    finding = ShapedField(Finding, "The run's `process`, and its `liveness`: running, gone or unknown.")
