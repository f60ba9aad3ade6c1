from django.http import HttpResponse
from django.urls import path

from portal.forms import team_field
from portal.models import Role
from portal.pages.base import PageRequest, bind, form_page, page
from skerry_hill_climb.backend import ClimbForm, launch


@page
def new(request: PageRequest) -> HttpResponse:
    form = bind(request, ClimbForm)
    form.fields["team"] = team_field(request.user, Role.MEMBER)
    return form_page(
        request,
        form,
        lambda values: launch(actor=request.user, **values),
        title="Climb a hill",
        submit="Launch",
    )


urlpatterns = [path("climbs/new/", new, name="climb-new")]
