"""Stars, tags and notes. They belong to the team: every member can change them."""

from typing import Any

from django import forms
from django.db import transaction
from django.db.models import Q

from portal.errors import InvalidArgumentError
from portal.forms import NamesField
from portal.models import Role, User
from portal.services.access import audit, require_role
from portal.text import shorten, storable
from runs.models import Annotated, Annotation, Candidate, Run
from runs.recorder import recording

MOST_TAGS = 20
LONGEST_TAG = 40
LONGEST_NOTE = 10_000


class TagField(NamesField):
    def __init__(self, help_text: str = "Only those with all these tags, separated by commas.") -> None:
        super().__init__(required=False, max_length=MOST_TAGS * (LONGEST_TAG + 2), help_text=help_text)

    def clean(self, value: Any) -> list[str]:
        tags = list(dict.fromkeys(tag.lower() for tag in super().clean(value)))
        if any(len(tag) > LONGEST_TAG for tag in tags):
            raise forms.ValidationError(f"A tag may have at most {LONGEST_TAG} characters.")
        return tags


class NoteForm(forms.Form):
    starred = forms.BooleanField(required=False)
    tags = TagField("Separated by commas or spaces.")
    note = forms.CharField(required=False, max_length=LONGEST_NOTE, widget=forms.Textarea({"rows": 6}))


class NoteChangeForm(NoteForm):
    add_tags = TagField("Tags to add to those that it has.")
    remove_tags = TagField("Tags to take away.")


def tagged(tags: list[str]) -> Q:
    return Q(*(Q(tag_text__contains=f",{tag},") for tag in tags))


def saying(text: str, *more_fields: str) -> Q:
    """Each word is somewhere in the note, the tags or one of the other fields."""
    fields = ("note", "tag_text", *more_fields)
    return Q(
        *(
            Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR)
            for word in storable(text).split()
        )
    )


def annotation_of(candidate: Candidate) -> Annotation:
    return getattr(candidate, "annotation", None) or Annotation(
        candidate_id=candidate.pk, run_id=candidate.run_id
    )


@transaction.atomic
def annotate(*, actor: User, run: Run, candidate: Candidate | None = None, changes: dict[str, Any]) -> None:
    """`changes` has those fields of NoteChangeForm that are to take effect."""
    require_role(actor, run.team, Role.MEMBER)
    with recording(run.pk) as recorder:
        if candidate:
            annotation, _ = Annotation.objects.get_or_create(candidate_id=candidate.pk, run=run)
            _apply(annotation, changes)
            annotation.save()
            if not (annotation.starred or annotation.note or annotation.tags):
                annotation.delete()
        else:
            _apply(recorder.run, changes)
    target = f"candidate {candidate.number} of " if candidate else ""
    detail = shorten(", ".join(f"{name}: {value}" for name, value in changes.items()), 1000)
    audit(actor, "run.annotate", f"{target}run {run.pk} ({run.name})", team=run.team, detail=detail)


def _apply(row: Annotated, changes: dict[str, Any]) -> None:
    tags = {*changes.get("tags", row.tags), *changes.get("add_tags", ())} - {*changes.get("remove_tags", ())}
    if len(tags) > MOST_TAGS:
        raise InvalidArgumentError(f"That makes {len(tags)} tags, and at most {MOST_TAGS} are allowed.")
    row.tag_text = f",{','.join(sorted(tags))}," if tags else ""
    row.starred, row.note = changes.get("starred", row.starred), changes.get("note", row.note)
