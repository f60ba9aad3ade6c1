from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import mixins, routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal import forms
from portal.api.base import ID, ScopedViewSet, actor, body, form_schema, read_form
from portal.models import ApiToken, ApprovedAddress, Connection, Membership, Role, Team
from portal.services import access, accounts, connections, teams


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
router.register("connections", ConnectionViewSet, "api-connection")
router.register("addresses", AddressViewSet, "api-address")
router.register("tokens", TokenViewSet, "api-token")
urlpatterns: list[Any] = router.urls
