import re
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from portal.errors import InvalidArgumentError
from portal.forms import cleaned
from portal.pages.base import PageRequest, crumbs_to, form_page, page
from runs.finding import notes
from runs.finding.pages import RUN_LIST, back
from runs.models import Run
from runs.upkeep import services

MOST_AT_ONCE = 200


class TickedForm(forms.Form):
    do = forms.ChoiceField(
        choices=[
            (name, name) for name in ("compare", "add_tags", "remove_tags", "archive", "unarchive", "delete")
        ]
    )
    tags = notes.TagField()


def _runs(request: PageRequest, listed: str) -> list[Run]:
    if not re.fullmatch(rf"[0-9]{{1,18}}(,[0-9]{{1,18}}){{0,{MOST_AT_ONCE - 1}}}", listed):
        raise InvalidArgumentError(f"Tick 1 to {MOST_AT_ONCE} runs in the list first.")
    ids = list(dict.fromkeys(map(int, listed.split(","))))
    found = Run.visible_to(request.user).select_related("team").in_bulk(ids)
    if len(found) < len(ids):
        raise Http404
    return [found[pk] for pk in ids]


@page
@require_POST
def ticked(request: PageRequest) -> HttpResponse:
    """Acts on all the runs that are ticked in the list, or on none."""
    try:
        runs, values = (
            _runs(request, ",".join(request.POST.getlist("runs"))),
            cleaned(TickedForm(request.POST)),
        )
        if destination := {"compare": "compare", "delete": "runs-delete"}.get(values["do"]):
            return redirect(f"{reverse(destination)}?runs={','.join(str(run.pk) for run in runs)}")
        with transaction.atomic():
            done = [_change(request, run, **values) for run in sorted(runs, key=lambda run: run.pk)]
    except InvalidArgumentError as error:
        messages.error(request, str(error))
    else:
        messages.success(request, f"{done[0]} {len(runs)} run{pluralize(len(runs))}.")
    return back(request, RUN_LIST)


def _change(request: PageRequest, run: Run, do: str, tags: list[str]) -> str:
    if do.endswith("archive"):
        services.set_archived(actor=request.user, run=run, archived=do == "archive")
        return f"{do.capitalize()}d"
    if not tags:
        raise InvalidArgumentError("Write a tag first.")
    notes.annotate(actor=request.user, run=run, changes={do: tags})
    return "Changed the tags of"


@page
def delete(request: PageRequest) -> HttpResponse:
    runs = _runs(request, request.GET.get("runs", ""))
    services.preview_deletion(actor=request.user, runs=runs)  # a refusal needs no form

    def act(values: dict[str, Any]) -> str:
        services.delete_runs(actor=request.user, runs=runs, confirmed=request.POST.get("confirm", False))
        return RUN_LIST

    # The form is always bound, so that the page opens on the preview. Only a POST can carry its seal.
    return form_page(
        request,
        forms.Form({}),
        act,
        title=f"Delete run{pluralize(len(runs))}",
        submit="Try again",
        done="Deleted. The space is freed in the background.",
        intro="This cannot be undone. To keep a run but take it off the list, archive it.",
        crumbs=crumbs_to(Run),
    )


urlpatterns = [
    path("runs/ticked/", ticked, name="runs-ticked"),
    path("runs/delete/", delete, name="runs-delete"),
]
