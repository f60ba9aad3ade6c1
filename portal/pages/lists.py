"""The admin's change list as a read-only, team-scoped table."""

from collections.abc import Callable
from typing import Any, cast
from urllib.parse import unquote

from django import forms
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, reverse
from django.utils.html import format_html
from unfold.admin import ModelAdmin

from portal.models import Role, Team, User
from portal.services.access import teams_where


class TeamFilter(admin.SimpleListFilter):
    """The stock filter would list every team on the site."""

    title = parameter_name = "team"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(team.name, team.name) for team in Team.visible_to(cast(User, request.user))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(team__name=self.value()) if self.value() else queryset


class AdminList(ModelAdmin):
    def get_changelist_instance(self, request: HttpRequest) -> Any:
        if "\0" in unquote(request.META.get("QUERY_STRING", "")):
            raise IncorrectLookupParameters  # the admin would pass it on to PostgreSQL, which cannot take it
        return super().get_changelist_instance(request)


class ScopedList(AdminList):
    """Rows change only through services, so the admin's own add, change and delete views are left out."""

    actions = None
    list_display_links = None
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "portal/list.html"

    new_url_name = ""
    new_label = ""
    creator_role = Role.MEMBER
    when_empty = ""

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return cast(QuerySet[Any], self.model.visible_to(request.user))

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if str(url.name).endswith("_changelist")]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # The admin filters on any local column by default, so a key could be guessed a letter at a time.
        offered = [getattr(item, "parameter_name", item) for item in self.list_filter]
        return lookup.removesuffix("__exact") in offered

    def has_module_permission(self, request: HttpRequest) -> bool:
        return False  # keeps the admin's index and search from linking to views that are left out

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def may_create(self, user: User) -> bool:
        return bool(self.new_url_name) and teams_where(user, self.creator_role).exists()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        context = {"title": str(self.opts.verbose_name_plural).capitalize(), "when_empty": self.when_empty}
        if self.may_create(cast(User, request.user)):
            context |= {"new_url": reverse(self.new_url_name), "new_label": self.new_label}
        return super().changelist_view(request, context)

    @admin.display(description="Name", ordering="name")
    def link(self, row: Any) -> str:
        return format_html('<a class="sk-link" href="{}">{}</a>', row.get_absolute_url(), row.name)


class PageAsList(ScopedList):
    """A page of our own at the change list's address, for a list whose filters the API shares."""

    view: Callable[[HttpRequest], Any]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        return cast(HttpResponse, self.view(request))


def filters_of(request: HttpRequest, form_class: type[forms.Form]) -> dict[str, Any]:
    """The context for a list's filters. With a bad one, `query` is None and the form says why."""
    form = form_class(request.GET)
    query = form.cleaned_data if form.is_valid() else None
    chosen = {name: value for name, value in request.GET.items() if value and name in form.fields}
    return {"filters": form, "query": query, "chosen": chosen, "narrowed": chosen.keys() - {"ordering"}}
