from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from portal.pages.base import PageRequest, page, show
from portal.registries import demos
from runs.home.overview import overview
from runs.models import Run
from runs.registries import starters


@page
def home(request: PageRequest) -> HttpResponse:
    ordered = starters.by_position().values()
    context = {**vars(overview(request.user)), "starters": ordered, "examples": list(demos)}
    if "HX-Request" in request.headers:
        return render(request, "home/_live.html", context)
    return show(request, "home/home.html", "Home", **context)


@page
@require_POST
def run_example(request: PageRequest) -> HttpResponse:
    demos.named(request.POST.get("example", "")).launch(request.user)
    return redirect(
        Run.visible_to(request.user).filter(created_by=request.user).order_by("-pk").first() or "home"
    )


urlpatterns = [path("", home, name="home"), path("example/", run_example, name="home-example")]
