from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import routers, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from experiments.groups import selectors, services
from experiments.groups.forms import ApiGroupForm
from experiments.groups.models import Group
from experiments.models import Experiment
from portal.api.base import ScopedViewSet, actor, body, form_schema, read_form
from portal.previews import ConfirmForm


class GroupRunSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    state = serializers.CharField()
    best_score = serializers.FloatField(allow_null=True)


class SpreadSerializer(serializers.Serializer[Any]):
    model = serializers.CharField()
    runs = GroupRunSerializer(many=True)
    completed = serializers.IntegerField()
    median = serializers.FloatField(allow_null=True)
    mean = serializers.FloatField(allow_null=True)
    deviation = serializers.FloatField(allow_null=True, help_text="The sample's standard deviation.")
    lowest = serializers.FloatField(allow_null=True)
    highest = serializers.FloatField(allow_null=True)
    cost = serializers.FloatField(allow_null=True)
    unpriced_calls = serializers.IntegerField()


class GroupSerializer(serializers.ModelSerializer[Group]):
    url = serializers.SerializerMethodField()

    class Meta:
        model = Group
        fields = ["id", "name", "url", "experiment", "created_at"]

    def get_url(self, group: Group) -> str:
        return str(self.context["request"].build_absolute_uri(group.get_absolute_url()))


class GroupDetailSerializer(GroupSerializer):
    models = SpreadSerializer(
        source="spreads", many=True, help_text="The spread of each model's best scores."
    )

    class Meta(GroupSerializer.Meta):
        fields = [*GroupSerializer.Meta.fields, "models"]

    def to_representation(self, instance: Group) -> dict[str, Any]:
        vars(instance)["spreads"] = selectors.spreads(instance)
        return super().to_representation(instance)


class GroupViewSet(ScopedViewSet[Group]):
    """Several runs of an experiment for each model, with the spread of their best scores."""

    queryset = Group.objects.all()

    def get_serializer_class(self) -> type[GroupSerializer]:
        return GroupSerializer if self.action == "list" else GroupDetailSerializer

    @extend_schema(
        request=form_schema(ApiGroupForm, ConfirmForm), responses={200: dict, 201: GroupDetailSerializer}
    )
    def create(self, request: Request) -> Response:
        """Launch an experiment on the fleet with each model, several times. It needs `confirm`."""
        data, user = body(request), actor(request)
        confirmed, dry_run = ConfirmForm.take_from(data)
        values = read_form(ApiGroupForm, data)
        experiment = get_object_or_404(Experiment.visible_to(user), pk=values.pop("experiment"))
        version = experiment.version(values.pop("version"))
        if dry_run:
            return Response(services.preview(actor=user, version=version, values=values).as_document())
        group = services.launch(actor=user, version=version, values=values, confirmed=confirmed)
        return Response(self.get_serializer(group).data, status=201)


router = routers.SimpleRouter()
router.register("groups", GroupViewSet, "api-group")
urlpatterns: list[Any] = router.urls
