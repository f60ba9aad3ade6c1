from typing import Any

from django import forms
from django.db.models import Q
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import routers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from portal.api.base import BINARY, ID, ScopedViewSet, actor, body, query_schema, read_form, read_query
from portal.previews import ConfirmForm
from runs import results, selectors, serializers, services
from runs.models import UNSCORED, Run
from runs.registries import backend_of, backends


class CandidatesQuery(forms.Form):
    ordering = forms.ChoiceField(
        required=False,
        choices=[(name, name) for name in selectors.ORDERINGS],
        help_text="number (the default), -number, -score or score. Invalid candidates count as the lowest.",
    )
    valid = forms.NullBooleanField(required=False)


class EventsQuery(forms.Form):
    after = forms.IntegerField(required=False, min_value=0, help_text="Only events with a higher id.")


def _describe_actions() -> str:
    lines = [
        "Take one of the run's `actions`. One that spends or destroys is refused with a `preview` until "
        "`confirm` is true, or is that refusal's `seal`. `dry_run: true` answers with the preview alone.\n"
    ]
    for backend_name, backend in backends.items():
        for name, entry in backend.actions.items():
            fields = "".join(f" `{key}`: {field.help_text}" for key, field in entry.form.base_fields.items())
            lines.append(f"- {backend_name} `{name}`, when {' or '.join(sorted(entry.states))}.{fields}")
    return "\n".join(lines)


class RunViewSet(ScopedViewSet[Run]):
    queryset = Run.objects.select_related("team", "created_by")
    filterset_fields = ["state", "backend"]

    def get_serializer_class(self) -> type[BaseSerializer[Run]]:
        return serializers.RunSerializer if self.action == "list" else serializers.RunDetailSerializer

    @extend_schema(
        parameters=query_schema(CandidatesQuery), responses=serializers.CandidateSerializer(many=True)
    )
    @action(detail=True, filter_backends=[])
    def candidates(self, request: Request, pk: str) -> Response:
        run, query = self.get_object(), read_query(CandidatesQuery, request)
        rows = run.candidates.order_by(*selectors.ORDERINGS[query["ordering"] or "number"])
        count = run.candidate_count
        if query["valid"] is not None:
            # Two ways to say it, so that the database can stay on the index that gives the order.
            valid = Q(standing__gt=UNSCORED) if "score" in query["ordering"] else Q(score__isnull=False)
            rows = rows.filter(valid if query["valid"] else Q(standing=UNSCORED))
            count = run.valid_count if query["valid"] else count - run.valid_count
        return self.page_of(rows, serializers.CandidateSerializer, count)

    @extend_schema(operation_id="runs_candidate", responses=serializers.CandidateDetailSerializer)
    @action(detail=True, url_path=f"candidates/(?P<number>{ID})")
    def candidate(self, request: Request, pk: str, number: str) -> Response:
        """One candidate, by its number in the run, with its code, diff, prompt, reply and evaluations."""
        candidate = get_object_or_404(self.get_object().candidates, number=number)
        return Response(serializers.CandidateDetailSerializer(candidate).data)

    @extend_schema(responses=serializers.ProgressSerializer)
    @action(detail=True)
    def progress(self, request: Request, pk: str) -> Response:
        """The best score over time, and an even sample of the valid candidates."""
        return Response(selectors.progress(self.get_object()))

    @extend_schema(parameters=query_schema(EventsQuery), responses=serializers.EventSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def events(self, request: Request, pk: str) -> Response:
        run = self.get_object()
        backend_of(run).before_log_is_read(run)
        rows = run.events.filter(pk__gt=read_query(EventsQuery, request)["after"] or 0)
        return self.page_of(rows, serializers.EventSerializer)

    @extend_schema(
        parameters=query_schema(results.ResultsForm), responses=serializers.ResultSerializer(many=True)
    )
    @action(detail=True, filter_backends=[], pagination_class=None, url_path="results")
    def ranked(self, request: Request, pk: str) -> Response:
        """The program at one rank, or the top N."""
        found = results.ranked(self.get_object(), **read_query(results.ResultsForm, request))
        return Response(serializers.ResultSerializer(found, many=True).data)

    @extend_schema(responses=serializers.ArtifactSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def artifacts(self, request: Request, pk: str) -> Response:
        return self.page_of(self.get_object().artifacts.all(), serializers.ArtifactSerializer)

    @extend_schema(operation_id="runs_artifact", responses=BINARY)
    @action(detail=True, url_path=f"artifacts/(?P<artifact_id>{ID})")
    def artifact(self, request: Request, pk: str, artifact_id: str) -> FileResponse:
        return results.download_artifact(get_object_or_404(self.get_object().artifacts, pk=artifact_id))

    @extend_schema(request={"application/json": {"type": "object"}}, description=_describe_actions())
    @action(detail=True, methods=["post"], url_path="actions/(?P<name>[a-z_-]+)")
    def act(self, request: Request, pk: str, name: str) -> Response:
        run, data = self.get_object(), body(request)
        found = services.find_action(actor=actor(request), run=run, name=name)
        confirmed, dry_run = ConfirmForm.take_from(data)
        values = read_form(found.form, data)
        if dry_run:
            return Response(
                services.preview(actor=actor(request), run=run, name=name, values=values).as_document()
            )
        run = services.act(actor=actor(request), run=run, name=name, values=values, confirmed=confirmed)
        return Response(self.get_serializer(run).data)


router = routers.SimpleRouter()
router.register("runs", RunViewSet, "api-run")
urlpatterns: list[Any] = router.urls
