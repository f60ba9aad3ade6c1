from django.http import HttpResponse
from django.urls import path

from fleet.models import Machine
from portal.pages.base import PageRequest, page, show


@page
def sandbox(request: PageRequest) -> HttpResponse:
    return show(request, "fleet/sandbox.html", "Sandbox", machines=Machine.objects.all()[:50])


urlpatterns = [path("sandbox/", sandbox, name="sandbox")]
