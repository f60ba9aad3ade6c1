"""Invitations and the audit trail."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view, inline_serializer
from rest_framework import routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import ID, ScopedViewSet, actor, body, form_schema, query_schema, read_form, read_query
from portal.models import AuditEntry, Invitation, Role, Team
from portal.services import access, invitations
from portal.trail import TrailQuery, matching_entries


class InvitationSerializer(serializers.ModelSerializer[Invitation]):
    created_by = serializers.CharField()
    url = serializers.CharField(required=False, help_text="Given once, when the invitation is made.")

    class Meta:
        model = Invitation
        fields = ["id", "role", "label", "created_by", "expires_at", "url"]


class JoinForm(forms.Form):
    link = forms.CharField(max_length=500, help_text="An invitation's URL.")


class InvitationViewSet(viewsets.GenericViewSet[Team]):
    queryset = Team.objects.none()
    serializer_class = InvitationSerializer  # type: ignore[assignment]
    lookup_value_regex = ID

    def _team(self, pk: str) -> Team:
        team = get_object_or_404(Team.visible_to(actor(self.request)), pk=pk)
        access.require_role(actor(self.request), team, Role.OWNER)
        return team

    @extend_schema(responses=InvitationSerializer(many=True))
    @action(detail=True, url_path="invitations", url_name="invitations")
    def pending(self, request: Request, pk: str) -> Response:
        """The team's open invitations. For owners."""
        rows: Any = invitations.pending(self._team(pk))
        return self.get_paginated_response(InvitationSerializer(self.paginate_queryset(rows), many=True).data)

    @extend_schema(request=form_schema(invitations.InviteForm), responses={201: InvitationSerializer})
    @pending.mapping.post
    def invite(self, request: Request, pk: str) -> Response:
        """Make a link that lets one person into the team."""
        team, values = self._team(pk), read_form(invitations.InviteForm, body(request))
        invitation, path = invitations.invite(actor=actor(request), team=team, **values)
        return Response(
            {**InvitationSerializer(invitation).data, "url": request.build_absolute_uri(path)}, 201
        )

    @extend_schema(responses={204: None})
    @action(detail=True, methods=["delete"], url_path=f"invitations/(?P<invitation_id>{ID})")
    def revoke(self, request: Request, pk: str, invitation_id: str) -> Response:
        invitations.revoke(actor=actor(request), team=self._team(pk), invitation_id=int(invitation_id))
        return Response(status=204)

    @extend_schema(
        request=form_schema(JoinForm),
        responses=inline_serializer(
            "Joined", {"id": serializers.IntegerField(), "name": serializers.CharField()}
        ),
    )
    @action(detail=False, methods=["post"])
    def join(self, request: Request) -> Response:
        """Use an invitation, and answer with its team."""
        secret = read_form(JoinForm, body(request))["link"].rstrip("/").rpartition("/")[2]
        team = invitations.accept(user=actor(request), secret=secret)
        return Response({"id": team.pk, "name": team.name})


class AuditSerializer(serializers.ModelSerializer[AuditEntry]):
    team = serializers.CharField(allow_null=True)
    actor = serializers.CharField()

    class Meta:
        model = AuditEntry
        fields = ["id", "at", "team", "actor", "action", "target", "detail"]


@extend_schema_view(list=extend_schema(parameters=query_schema(TrailQuery)))
class AuditViewSet(ScopedViewSet[AuditEntry]):
    """Who changed what, and when."""

    queryset = AuditEntry.objects.select_related("team", "actor")
    serializer_class = AuditSerializer

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.action != "list":
            return queryset
        return matching_entries(actor(self.request), read_query(TrailQuery, self.request))


router = routers.SimpleRouter()
router.register("teams", InvitationViewSet, "api-team")
router.register("audit", AuditViewSet, "api-audit")
urlpatterns: list[Any] = router.urls
