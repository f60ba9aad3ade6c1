from typing import Any

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from portal.models import Role
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page, paged, show
from portal.services.access import choose_team, require_site_admin
from runs.ingest import forms, services, status, viewing
from runs.ingest.contract import readers
from runs.ingest.models import Feed


@page
def new_import(request: PageRequest) -> HttpResponse:
    def upload(values: dict[str, Any]) -> Feed:
        team, file = choose_team(request.user, Role.MEMBER, values["team"]), values["file"]
        return services.upload_archive(actor=request.user, team=team, name=file.name, content=file)

    return form_page(
        request,
        bind(request, forms.ArchiveForm, user=request.user),
        upload,
        title="Import runs",
        submit="Upload",
        template="ingest/new.html",
        crumbs=crumbs_to(Feed),
        formats=sorted((reader.label for reader in readers.values()), key=str.lower),
        address=request.build_absolute_uri("/").rstrip("/"),
    )


@page
def new_root(request: PageRequest) -> HttpResponse:
    def add(values: dict[str, Any]) -> Feed:
        team = choose_team(request.user, Role.MEMBER, values["team"])
        return services.add_root(actor=request.user, team=team, path=values["path"])

    require_site_admin(request.user)
    return form_page(
        request,
        bind(request, forms.RootForm, user=request.user),
        add,
        title="Follow a folder",
        submit="Follow",
        intro="Everyone in the team will see each run in it, at any depth. Skerry only reads there.",
        crumbs=crumbs_to(Feed),
    )


@page
def feed(request: PageRequest, pk: int) -> HttpResponse:
    feed = find(Feed, request, pk)
    listed = paged(request, feed.origins.select_related("run"))
    rows = [(origin.run, status.summary(origin), origin.percent_read) for origin in listed]
    context: dict[str, Any] = {"feed": feed, "busy": feed.busy, "page": listed, "rows": rows}
    if "HX-Request" in request.headers:
        return render(request, "ingest/_feed.html", context)
    return show(request, "ingest/feed.html", feed.location, crumbs_to(Feed), **context)


@page
@require_POST
def remove_root(request: PageRequest, pk: int) -> HttpResponse:
    feed = find(Feed, request, pk)
    services.remove_root(actor=request.user, feed=feed)
    return redirect(feed)


def enter_view(request: HttpRequest) -> HttpResponse:
    """The link that `skerry view` prints. No other portal has a key for it."""
    if not (guest := viewing.guest_with(request.GET.get("key", ""))):
        return redirect("admin:login")
    auth.login(request, guest, backend="django.contrib.auth.backends.ModelBackend")
    return redirect("admin:runs_run_changelist")


urlpatterns = [
    path("imports/new/", new_import, name="import-new"),
    path("imports/roots/new/", new_root, name="import-root"),
    path("imports/<int:pk>/", feed, name="import"),
    path("imports/<int:pk>/remove/", remove_root, name="import-remove"),
    path("view/", enter_view, name="view"),
]
