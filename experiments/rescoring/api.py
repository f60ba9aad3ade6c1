from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, routers, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from experiments.rescoring import selectors, services
from experiments.rescoring.forms import RescoreForm
from experiments.rescoring.models import Rescore, Rescoring
from portal.api.base import ID, actor, body, form_schema, read_form
from runs.models import Run


class RescoreSerializer(serializers.ModelSerializer[Rescore]):
    done = serializers.BooleanField(source="is_done")
    new_rank = serializers.IntegerField(allow_null=True, help_text="Null if it is invalid or has tampered.")
    tampering = serializers.ListField(child=serializers.CharField(), help_text="What it changed.")

    class Meta:
        model = Rescore
        fields = ("number", "rank", "original_score", "done", "score", "new_rank", "error", "tampering")


class RescoringSerializer(serializers.ModelSerializer[Rescoring]):
    experiment = serializers.IntegerField(source="version.experiment_id")
    version = serializers.IntegerField(source="version.number")
    holdout = serializers.BooleanField(source="is_holdout")
    done = serializers.BooleanField(source="is_done")
    seed = RescoreSerializer(help_text="The experiment's own program, to compare with.")
    results = RescoreSerializer(many=True)

    class Meta:
        model = Rescoring
        fields = ("id", "run", "experiment", "version", "holdout", "created_at", "done", "seed", "results")


class RescoringViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[Rescoring]):
    """A run's best candidates under an experiment's evaluator, beside their own scores."""

    queryset = Rescoring.objects.none()
    serializer_class = RescoringSerializer
    lookup_url_kwarg, lookup_value_regex = "rescoring_id", ID

    def _run(self) -> Run:
        return get_object_or_404(Run.visible_to(actor(self.request)), pk=self.kwargs["pk"])

    def get_queryset(self) -> QuerySet[Rescoring]:
        is_schema = getattr(self, "swagger_fake_view", False)
        return super().get_queryset() if is_schema else selectors.rescorings(self._run())

    @extend_schema(request=form_schema(RescoreForm), responses={202: RescoringSerializer})
    def create(self, request: Request, pk: str) -> Response:
        run = self._run()
        rescoring = services.rescore(actor=actor(request), run=run, **read_form(RescoreForm, body(request)))
        return Response(self.get_serializer(rescoring).data, status=202)


router = routers.SimpleRouter()
router.register(f"runs/(?P<pk>{ID})/rescorings", RescoringViewSet, "api-run-rescoring")
urlpatterns: list[Any] = router.urls
