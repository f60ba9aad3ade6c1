from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import ID, ScopedViewSet, actor, body, form_schema, query_schema, read_form, read_query
from portal.services.access import require_site_admin
from runs.alerts import forms, services
from runs.alerts.models import Alert, Destination


class AlertSerializer(serializers.ModelSerializer[Alert]):
    team = serializers.CharField()
    kind = serializers.CharField(help_text=forms.AlertsQuery.base_fields["kind"].help_text)
    url = serializers.SerializerMethodField(help_text="The page on which to act.")

    class Meta:
        model = Alert
        fields = ["id", "team", "run", "kind", "subject", "message", "url", "is_open", "created_at"]

    def get_url(self, alert: Alert) -> str:
        return str(self.context["request"].build_absolute_uri(alert.path))


class AlertViewSet(ScopedViewSet[Alert]):
    """What has happened to your teams' runs and accounts."""

    queryset = Alert.objects.select_related("team")
    serializer_class = AlertSerializer

    @extend_schema(parameters=query_schema(forms.AlertsQuery))
    def list(self, request: Request) -> Response:
        """Newest first."""
        page = self.paginate_queryset(
            forms.matching(actor(request), **read_query(forms.AlertsQuery, request))
        )
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def dismiss(self, request: Request, pk: str) -> Response:
        """Take it off the team's list of what needs attention."""
        services.dismiss(actor=actor(request), alert=self.get_object())
        return self.retrieve(request)


class DestinationSerializer(serializers.ModelSerializer[Destination]):
    team = serializers.CharField(allow_null=True, help_text="Null for every team.")
    kinds = serializers.ListField(child=serializers.CharField(), help_text="Empty for all.")
    waiting = serializers.IntegerField(help_text="Alerts that it has yet to get.")

    class Meta:
        model = Destination
        fields = [
            *("id", "name", "team", "notifier", "service", "kinds"),
            *("waiting", "sent_at", "failures", "error", "quiet_until"),
        ]


def _request_schema(*, required: list[str]) -> dict[str, Any]:
    schema = form_schema(forms.DestinationForm)["application/json"] | {"required": required}
    schema["properties"]["kinds"] |= {"type": "array", "items": {"type": "string"}}
    return {"application/json": schema}


class DestinationViewSet(viewsets.ReadOnlyModelViewSet[Destination]):
    """Where alerts are sent. For site administrators. An address is never given back."""

    queryset = Destination.objects.none()
    serializer_class = DestinationSerializer
    lookup_value_regex = ID

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        require_site_admin(actor(request))

    def get_queryset(self) -> QuerySet[Destination]:
        if getattr(self, "swagger_fake_view", False):
            return super().get_queryset()
        return services.destinations(actor(self.request))

    def _save(self, request: Request, destination: Destination, status: int) -> Response:
        values = read_form(
            forms.DestinationForm, forms.DestinationForm.values_of(destination) | body(request)
        )
        services.save_destination(actor=actor(request), destination=destination, **values)
        return Response(DestinationSerializer(self.get_queryset().get(pk=destination.pk)).data, status=status)

    @extend_schema(
        request=_request_schema(required=["name", "address"]), responses={201: DestinationSerializer}
    )
    def create(self, request: Request) -> Response:
        return self._save(request, Destination(), 201)

    @extend_schema(request=_request_schema(required=[]))
    def partial_update(self, request: Request, pk: str) -> Response:
        return self._save(request, self.get_object(), 200)

    def destroy(self, request: Request, pk: str) -> Response:
        services.delete_destination(actor=actor(request), destination=self.get_object())
        return Response(status=204)

    @extend_schema(
        request=None, responses=inline_serializer("TestSent", {"message": serializers.CharField()})
    )
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        return Response(
            {"message": services.try_destination(actor=actor(request), destination=self.get_object())}
        )


router = routers.SimpleRouter()
router.register("alerts", AlertViewSet, basename="api-alert")
router.register("destinations", DestinationViewSet, basename="api-destination")
urlpatterns = router.urls
