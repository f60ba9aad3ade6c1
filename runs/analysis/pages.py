from typing import Any

from django.http import HttpResponse
from django.urls import path

from portal.forms import cleaned
from portal.pages.base import PAGE_SIZE, PageRequest, crumbs_to, page, show
from runs.analysis import charts, comparing, forms
from runs.models import Run


@page
def compare(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {}
    ids: list[int] = []
    if any(request.GET.getlist("runs")):
        query = cleaned(forms.CompareQuery(request.GET))
        found, ids = comparing.compare(request.user, **query), query["runs"]
        chart = charts.overlay(found.runs, request.GET.get("x", ""))
        context = {"comparison": found, "chart": chart, "ids": ids}
        if pair := found.pair:
            context["sides"] = [("a", pair.a, pair.winner_a), ("b", pair.b, pair.winner_b)]
    others = Run.visible_to(request.user).exclude(pk__in=ids)[:PAGE_SIZE]
    return show(request, "analysis/compare.html", "Compare", crumbs_to(Run), others=others, **context)


urlpatterns = [path("compare/", compare, name="compare")]
