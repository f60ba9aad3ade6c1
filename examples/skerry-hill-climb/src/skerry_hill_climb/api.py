from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import actor, body, form_schema, read_form
from runs.serializers import RunSerializer
from skerry_hill_climb.backend import ClimbForm, launch


@extend_schema(request=form_schema(ClimbForm), responses={201: RunSerializer})
@api_view(["POST"])
def climbs(request: Request) -> Response:
    run = launch(actor=actor(request), **read_form(ClimbForm, body(request)))
    return Response(RunSerializer(run, context={"request": request}).data, status=201)


urlpatterns = [path("climbs/", climbs, name="api-climbs")]
