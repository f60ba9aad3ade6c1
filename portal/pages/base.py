"""What all pages share: sign-in, team scoping, the admin's frame, and forms that call a service."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Page, Paginator
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers

from portal.errors import InvalidArgumentError, NotAllowedError, SkerryError
from portal.models import Scoped, User
from portal.previews import UnconfirmedError

P = ParamSpec("P")
M = TypeVar("M", bound=Scoped)
F = TypeVar("F", bound=forms.BaseForm)

Crumb = tuple[str, str]
PAGE_SIZE = 50


class PageRequest(HttpRequest):
    user: User


def page(view: Callable[Concatenate[PageRequest, P], HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """A view for signed-in users, whose SkerryErrors are shown as a page."""

    @wraps(view)
    def guarded(request: PageRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponseBase:
        if not admin.site.has_permission(request):
            if "HX-Request" in request.headers:  # or the sign-in page would be swapped into this one
                return HttpResponse(status=401, headers={"HX-Refresh": "true"})
            return redirect_to_login(request.get_full_path())
        try:
            response = view(request, *args, **kwargs)
        except SkerryError as error:
            response = _problem(request, error, error.http_status)
        add_never_cache_headers(response)
        return response

    return guarded


def find(model: type[M], request: PageRequest, pk: int) -> M:
    """Another team's row is not found, rather than forbidden: its existence is private too."""
    return get_object_or_404(model.visible_to(request.user), pk=pk)


def crumbs_to(model: type[Model], *rows: Any) -> list[Crumb]:
    """The trail from a model's list through the pages of these rows."""
    meta = model._meta
    listing = reverse(f"admin:{meta.app_label}_{meta.model_name}_changelist")
    return [
        (str(meta.verbose_name_plural).capitalize(), listing),
        *[(str(r), r.get_absolute_url()) for r in rows],
    ]


def show(
    request: HttpRequest,
    template: str,
    title: str,
    crumbs: Sequence[Crumb] = (),
    status: int = 200,
    **context: Any,
) -> HttpResponse:
    frame = {**admin.site.each_context(request), "title": title, "crumbs": crumbs}
    return render(request, template, frame | context, status=status)


def paged(request: HttpRequest, rows: Any) -> Page[Any]:
    """The page that the address asks for, to go with portal/_pager.html."""
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def bind(request: HttpRequest, form_class: Callable[..., F], **options: Any) -> F:
    sent = {"data": request.POST, "files": request.FILES} if request.method == "POST" else {}
    return form_class(**sent, label_suffix="", **options)


def form_page(
    request: HttpRequest,
    form: forms.BaseForm,
    act: Callable[[dict[str, Any]], Any],
    *,
    title: str,
    submit: str,
    done: str = "",
    template: str = "portal/form.html",
    **context: Any,
) -> HttpResponse:
    """Show a form until `act` accepts it. It returns where to go: a row, URL, view name or response."""
    status = 400 if form.is_bound else 200
    if form.is_valid():
        try:
            destination = act(form.cleaned_data)
        except UnconfirmedError as error:
            status, context["unconfirmed"] = 200, error
        except SkerryError as error:
            form.add_error(None, str(error))
            status = error.http_status
        else:
            if done:
                messages.success(request, done)
            return destination if isinstance(destination, HttpResponse) else redirect(destination)
    return show(request, template, title, status=status, form=form, submit=submit, **context)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _problem(request, NotAllowedError("Your role does not allow this."), 403)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    error = InvalidArgumentError("Nothing is at this address, or it belongs to a team that you are not in.")
    if request.path.startswith("/api/"):
        return JsonResponse(error.as_document(), status=404)
    return _problem(request, error, 404)


def _problem(request: HttpRequest, error: SkerryError, status: int) -> HttpResponse:
    title = {403: "Not allowed", 404: "Not found"}.get(status, "That did not work")
    template = "portal/problem.html" if request.user.is_authenticated else "portal/signed_out.html"
    return show(request, template, title, status=status, error=error)
