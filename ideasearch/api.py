from typing import Any

from django.http import FileResponse
from drf_spectacular.utils import extend_schema
from rest_framework import routers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from ideasearch import chains, forms, selectors, services
from ideasearch.database import export, history
from ideasearch.models import TextSearch
from portal.api.base import BINARY, ScopedViewSet, actor, body, form_schema, read_form
from portal.previews import ConfirmForm
from runs.models import Run
from runs.serializers import RunDetailSerializer, RunSerializer


class TextSearchSerializer(RunDetailSerializer):
    recipe = serializers.SerializerMethodField(help_text="Null for an imported or adopted search.")
    station_job = serializers.SerializerMethodField(help_text="With progress, diagnosis and the log's end.")

    class Meta(RunDetailSerializer.Meta):
        fields = (*RunDetailSerializer.Meta.fields, "recipe", "station_job")  # type: ignore[assignment]

    def get_recipe(self, run: Run) -> dict[str, Any] | None:
        search = TextSearch.objects.filter(pk=run.pk).first()
        return search.recipe.model_dump() if search else None

    def get_station_job(self, run: Run) -> dict[str, Any] | None:
        return selectors.station_job(run)


class BlueprintSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    title = serializers.CharField()


class SearchViewSet(ScopedViewSet[Run]):
    """Text searches. Each is a run, under the same id."""

    queryset = Run.objects.filter(selectors.IS_TEXT_SEARCH).select_related("team", "created_by")

    def get_serializer_class(self) -> type[BaseSerializer[Run]]:
        return RunSerializer if self.action == "list" else TextSearchSerializer

    @extend_schema(
        request=form_schema(forms.SearchForm, ConfirmForm), responses={200: dict, 201: TextSearchSerializer}
    )
    def create(self, request: Request) -> Response:
        """Launch a search, or with `from_run` a next round. 1,000 calls or more need `confirm`."""
        data = body(request)
        confirmed, dry_run = ConfirmForm.take_from(data)
        values = read_form(forms.SearchForm, data)
        if dry_run:
            return Response(services.preview(actor=actor(request), values=values).as_document())
        run = services.launch(actor=actor(request), values=values, confirmed=confirmed)
        return Response(self.get_serializer(run).data, status=201)

    @extend_schema(request=form_schema(forms.AdoptForm), responses={201: TextSearchSerializer})
    @action(detail=False, methods=["post"])
    def adopt(self, request: Request) -> Response:
        """Follow a job that was started elsewhere. This takes its once-only database/."""
        run = services.adopt(actor=actor(request), values=read_form(forms.AdoptForm, body(request)))
        return Response(self.get_serializer(run).data, status=201)

    @extend_schema(request=form_schema(forms.StationForm), responses=BlueprintSerializer(many=True))
    @action(detail=False, methods=["post"], pagination_class=None)
    def evaluators(self, request: Request) -> Response:
        """A station's blueprints, the smoke test first. Stores nothing."""
        found = services.evaluators(actor=actor(request), values=read_form(forms.StationForm, body(request)))
        return Response(BlueprintSerializer(found, many=True).data)

    @extend_schema(request=form_schema(forms.RegisterForm), responses={201: dict})
    @action(detail=False, methods=["post"])
    def register(self, request: Request) -> Response:
        """Make an evaluator blueprint from a Python scoring function, and save it on a station."""
        values = read_form(forms.RegisterForm, body(request))
        code = services.register(actor=actor(request), values=values)
        return Response({"id": values["blueprint_id"], "code": code}, status=201)

    @extend_schema(responses=dict)
    @action(detail=True)
    def chain(self, request: Request, pk: str) -> Response:
        """Every round of the chain that this search is in, and why it ended."""
        return Response(chains.summary(self.get_object()))

    @extend_schema(responses=dict)
    @action(detail=True)
    def course(self, request: Request, pk: str) -> Response:
        """Each model's score and weight by round, over `covered` candidates, and what the diary counts."""
        return Response(selectors.course(self.get_object()))

    @extend_schema(responses=dict)
    @action(detail=True)
    def diary(self, request: Request, pk: str) -> Response:
        return Response({"text": history.diary_of(self.get_object())})

    @extend_schema(responses=BINARY)
    @action(detail=True)
    def database(self, request: Request, pk: str) -> FileResponse:
        """A zip of the database/."""
        return export.download(self.get_object())


router = routers.SimpleRouter()
router.register("searches", SearchViewSet, "api-search")
urlpatterns: list[Any] = router.urls
