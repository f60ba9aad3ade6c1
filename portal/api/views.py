from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view, inline_serializer
from rest_framework import mixins, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal import forms
from portal.api.base import ID, ScopedViewSet, actor, body, form_schema, query_schema, read_form, read_query
from portal.models import (
    ApiToken,
    ApprovedAddress,
    AuditEntry,
    Connection,
    Invitation,
    Membership,
    Role,
    Team,
)
from portal.services import access, accounts, connections, invitations, teams
from portal.trail import TrailQuery, matching_entries


class MemberSerializer(serializers.ModelSerializer[Membership]):
    username = serializers.CharField(source="user.username")

    class Meta:
        model = Membership
        fields = ["username", "role"]


class TeamSerializer(serializers.ModelSerializer[Team]):
    members = MemberSerializer(source="memberships", many=True)

    class Meta:
        model = Team
        fields = ["id", "name", "members"]


class InvitationSerializer(serializers.ModelSerializer[Invitation]):
    created_by = serializers.CharField()
    url = serializers.CharField(required=False, help_text="Given once, when the invitation is made.")

    class Meta:
        model = Invitation
        fields = ["id", "role", "label", "created_by", "expires_at", "url"]


class TeamViewSet(ScopedViewSet[Team]):
    """Your teams, with their members."""

    queryset = Team.objects.prefetch_related("memberships__user")
    serializer_class = TeamSerializer

    @extend_schema(request=form_schema(forms.NameForm), responses={201: TeamSerializer})
    def create(self, request: Request) -> Response:
        team = teams.create_team(actor=actor(request), **read_form(forms.NameForm, body(request)))
        return Response(TeamSerializer(team).data, status=201)

    @extend_schema(request=form_schema(forms.MemberForm))
    @action(detail=True, methods=["post"])
    def members(self, request: Request, pk: str) -> Response:
        """Add a user or change their role. The role `none` removes them."""
        team = self.get_object()
        teams.set_role(actor=actor(request), team=team, **read_form(forms.MemberForm, body(request)))
        return Response(TeamSerializer(self.get_object()).data)

    def _own_team(self) -> Team:
        team = self.get_object()
        access.require_role(actor(self.request), team, Role.OWNER)
        return team

    @extend_schema(responses=InvitationSerializer(many=True))
    @action(detail=True, url_path="invitations", url_name="invitations")
    def pending(self, request: Request, pk: str) -> Response:
        """The team's open invitations. For owners."""
        return self.page_of(invitations.pending(self._own_team()), InvitationSerializer)

    @extend_schema(request=form_schema(forms.InviteForm), responses={201: InvitationSerializer})
    @pending.mapping.post
    def invite(self, request: Request, pk: str) -> Response:
        """Make a link that lets one person into the team."""
        team, values = self._own_team(), read_form(forms.InviteForm, body(request))
        invitation, path = invitations.invite(actor=actor(request), team=team, **values)
        return Response(
            {**InvitationSerializer(invitation).data, "url": request.build_absolute_uri(path)}, 201
        )

    @extend_schema(responses={204: None})
    @action(detail=True, methods=["delete"], url_path=f"invitations/(?P<invitation_id>{ID})")
    def revoke(self, request: Request, pk: str, invitation_id: str) -> Response:
        """Revoke an open invitation."""
        invitations.revoke(actor=actor(request), team=self._own_team(), invitation_id=int(invitation_id))
        return Response(status=204)

    @extend_schema(
        request=form_schema(forms.JoinForm),
        responses=inline_serializer(
            "Joined", {"id": serializers.IntegerField(), "name": serializers.CharField()}
        ),
    )
    @action(detail=False, methods=["post"])
    def join(self, request: Request) -> Response:
        """Use an invitation, and answer with its team."""
        secret = read_form(forms.JoinForm, body(request))["link"].rstrip("/").rpartition("/")[2]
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


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    team = serializers.CharField()
    has_key = serializers.SerializerMethodField()
    approved = serializers.SerializerMethodField()

    class Meta:
        model = Connection
        fields = [
            "id",
            "team",
            "name",
            "kind",
            "address",
            "model_names",
            "prices",
            "most_calls",
            "has_key",
            "approved",
        ]

    def get_has_key(self, connection: Connection) -> bool:
        return bool(connection.encrypted_key)

    def get_approved(self, connection: Connection) -> bool:
        return connections.is_approved(connection)


class ConnectionViewSet(ScopedViewSet[Connection]):
    """Addresses of model servers and clouds, with keys that can be set but never read."""

    queryset = Connection.objects.select_related("team")
    serializer_class = ConnectionSerializer

    @extend_schema(request=form_schema(forms.NewConnectionForm), responses={201: ConnectionSerializer})
    def create(self, request: Request) -> Response:
        values = read_form(forms.NewConnectionForm, body(request))
        values["team"] = access.choose_team(actor(request), Role.OWNER, values["team"])
        connection = connections.create_connection(actor=actor(request), **values)
        return Response(ConnectionSerializer(connection).data, status=201)

    @extend_schema(request=form_schema(forms.ConnectionForm))
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change the given fields. A new address clears the stored key."""
        connection = self.get_object()
        values = read_form(forms.ConnectionForm, forms.ConnectionForm.values_of(connection) | body(request))
        connection = connections.update_connection(actor=actor(request), connection=connection, **values)
        return Response(ConnectionSerializer(connection).data)

    def destroy(self, request: Request, pk: str) -> Response:
        connections.delete_connection(actor=actor(request), connection=self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses=inline_serializer("Tested", {"message": serializers.CharField()}))
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        """Call the server with the stored key, and say what it answered."""
        return Response(
            {"message": connections.try_connection(actor=actor(request), connection=self.get_object())}
        )


class AddressSerializer(serializers.ModelSerializer[ApprovedAddress]):
    class Meta:
        model = ApprovedAddress
        fields = ["id", "address", "approved_at"]


class AddressViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[ApprovedAddress]):
    """The addresses that the portal may call. For site administrators."""

    queryset = ApprovedAddress.objects.all()
    serializer_class = AddressSerializer
    lookup_value_regex = ID

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        access.require_site_admin(actor(request))

    @extend_schema(request=form_schema(forms.AddressForm), responses={201: AddressSerializer})
    def create(self, request: Request) -> Response:
        approved = connections.approve_address(
            actor=actor(request), **read_form(forms.AddressForm, body(request))
        )
        return Response(AddressSerializer(approved).data, status=201)

    def destroy(self, request: Request, pk: str) -> Response:
        connections.withdraw_address(actor=actor(request), approved=self.get_object())
        return Response(status=204)


class TokenSerializer(serializers.ModelSerializer[ApiToken]):
    token = serializers.CharField(required=False, help_text="Given once, when the token is made.")

    class Meta:
        model = ApiToken
        fields = ["id", "name", "created_at", "expires_at", "token"]


class TokenViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[ApiToken]):
    """Your API tokens. A token's secret is shown once, when it is made."""

    queryset = ApiToken.objects.none()
    serializer_class = TokenSerializer
    lookup_value_regex = ID

    def get_queryset(self) -> QuerySet[ApiToken]:
        return ApiToken.objects.filter(user=self.request.user.pk)

    @extend_schema(request=form_schema(forms.TokenForm), responses={201: TokenSerializer})
    def create(self, request: Request) -> Response:
        token, text = accounts.create_token(actor=actor(request), **read_form(forms.TokenForm, body(request)))
        return Response({**TokenSerializer(token).data, "token": text}, status=201)

    def destroy(self, request: Request, pk: str) -> Response:
        accounts.revoke_token(actor=actor(request), token=self.get_object())
        return Response(status=204)


router = routers.SimpleRouter()
router.register("teams", TeamViewSet, "api-team")
router.register("audit", AuditViewSet, "api-audit")
router.register("connections", ConnectionViewSet, "api-connection")
router.register("addresses", AddressViewSet, "api-address")
router.register("tokens", TokenViewSet, "api-token")
urlpatterns: list[Any] = router.urls
