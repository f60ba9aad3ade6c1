from typing import Any

from django.contrib import auth, messages
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from portal.forms import TokenForm
from portal.pages.base import PageRequest, bind, form_page, page, show
from portal.services import access, accounts


@require_GET
@never_cache
def sign_in(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    if user := accounts.redeem_sign_in(user_id=user_id, token=token):
        auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    elif not request.user.is_authenticated:
        messages.error(request, "This link has been used or has expired. `skerry sign-in` prints a new one.")
        return redirect("admin:login")
    return redirect("admin:index")


@page
def password(request: PageRequest) -> HttpResponse:
    form_class = PasswordChangeForm if request.user.has_usable_password() else SetPasswordForm
    form: Any = bind(request, form_class, user=request.user)

    def save(values: dict[str, Any]) -> str:
        auth.update_session_auth_hash(request, form.save())
        access.audit(request.user, "user.set_password", request.user, team=None)
        return "admin:index"

    return form_page(request, form, save, title="Set password", submit="Save", done="Your password is set.")


@page
def tokens(request: PageRequest) -> HttpResponse:
    def create(values: dict[str, Any]) -> HttpResponse:
        _, text = accounts.create_token(actor=request.user, **values)
        return show(request, "portal/tokens.html", "API tokens", new_token=text)

    form = bind(request, TokenForm)
    return form_page(
        request, form, create, title="API tokens", submit="Make a token", template="portal/tokens.html"
    )


@page
@require_POST
def revoke_token(request: PageRequest, pk: int) -> HttpResponse:
    accounts.revoke_token(actor=request.user, token=get_object_or_404(request.user.tokens, pk=pk))
    messages.success(request, "The token is revoked.")
    return redirect("tokens")
