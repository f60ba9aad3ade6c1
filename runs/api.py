from typing import Any

from django import forms
from django.db import transaction
from django.db.models import QuerySet
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import routers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from portal.api.base import (
    BINARY,
    ID,
    ScopedViewSet,
    actor,
    body,
    form_schema,
    long_answer,
    query_schema,
    read_form,
    read_query,
)
from portal.api.pagination import Pagination
from portal.previews import ConfirmForm
from runs import results, selectors, serializers, services
from runs.finding import notes
from runs.finding.candidates import CandidateQuery, Matches, PlaceQuery
from runs.finding.listing import RunQuery, matching_runs
from runs.models import Candidate, Run
from runs.registries import backend_of, backends
from runs.takeaway import exports, report, winner
from runs.upkeep import services as upkeep


class CandidatesQuery(PlaceQuery, CandidateQuery):
    limit = forms.IntegerField(required=False, min_value=1, help_text="100 by default, and at most 1,000.")


class RunChangeForm(notes.NoteChangeForm):
    archived = forms.BooleanField(required=False)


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


def _changes(form: type[forms.Form], request: Request) -> dict[str, Any]:
    """Only the fields that were sent."""
    data = body(request)
    return {name: value for name, value in read_form(form, data).items() if name in data}


def _beside(request: Request, side: str, candidate: Candidate) -> str:
    query = request.query_params.copy()
    for name in PlaceQuery.base_fields:
        query.pop(name, None)
    query[side] = str(candidate.number)
    return request.build_absolute_uri(f"?{query.urlencode()}")


@extend_schema_view(list=extend_schema(parameters=query_schema(RunQuery)))
class RunViewSet(ScopedViewSet[Run]):
    """Your teams' runs, whichever backend or program they came from."""

    queryset = Run.objects.select_related("team", "created_by")

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.action != "list":
            return queryset
        rows = matching_runs(actor(self.request), read_query(RunQuery, self.request))
        return rows.prefetch_related("team", "created_by")

    def get_serializer_class(self) -> type[BaseSerializer[Run]]:
        return serializers.RunSerializer if self.action == "list" else serializers.RunDetailSerializer

    @extend_schema(request=form_schema(RunChangeForm))
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a run's star, tags or note, or archive it."""
        run, changes = self.get_object(), _changes(RunChangeForm, request)
        with transaction.atomic():
            if "archived" in changes:
                upkeep.set_archived(actor=actor(request), run=run, archived=changes.pop("archived"))
            if changes:
                notes.annotate(actor=actor(request), run=run, changes=changes)
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(parameters=query_schema(ConfirmForm), responses={200: OpenApiTypes.OBJECT, 204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        """Delete a run from Skerry for good. It is refused with a `preview` until it is confirmed."""
        runs = [self.get_object()]
        confirmed, dry_run = ConfirmForm.take_from({**request.query_params.dict(), **body(request)})
        if dry_run:
            return Response(upkeep.preview_deletion(actor=actor(request), runs=runs).as_document())
        upkeep.delete_runs(actor=actor(request), runs=runs, confirmed=confirmed)
        return Response(status=204)

    @extend_schema(parameters=query_schema(CandidatesQuery), responses=serializers.CandidatePageSerializer)
    @action(detail=True, filter_backends=[])
    def candidates(self, request: Request, pk: str) -> Response:
        """The run's candidates that match, without their texts."""
        run, query = self.get_object(), read_query(CandidatesQuery, request)
        matches = Matches(run, query)
        size = min(query["limit"] or Pagination.default_limit, Pagination.max_limit)
        window = matches.window(size, **{name: query[name] for name in PlaceQuery.base_fields})
        page = {
            "count": matches.count,
            "next": _beside(request, "after", window.rows[-1]) if window.has_next else None,
            "previous": _beside(request, "before", window.rows[0]) if window.has_previous else None,
            "results": window.rows,
        }
        return Response(serializers.CandidatePageSerializer(page).data)

    @extend_schema(operation_id="runs_candidate", responses=serializers.CandidateDetailSerializer)
    @action(detail=True, url_path=f"candidates/(?P<number>{ID})")
    def candidate(self, request: Request, pk: str, number: str) -> Response:
        """One candidate, by its number in the run, with its code, diff, prompt, reply and evaluations."""
        candidate = get_object_or_404(self.get_object().candidates, number=number)
        return Response(serializers.CandidateDetailSerializer(candidate).data)

    @extend_schema(request=form_schema(notes.NoteChangeForm), responses=serializers.CandidateSerializer)
    @candidate.mapping.patch
    def annotate_candidate(self, request: Request, pk: str, number: str) -> Response:
        """Change a candidate's star, tags or note."""
        run = self.get_object()
        candidate = get_object_or_404(run.candidates, number=number)
        changes = _changes(notes.NoteChangeForm, request)
        notes.annotate(actor=actor(request), run=run, candidate=candidate, changes=changes)
        return Response(serializers.CandidateSerializer(candidate).data)

    @extend_schema(
        operation_id="runs_export_list", parameters=query_schema(exports.RunExportQuery), responses=BINARY
    )
    @action(detail=False, url_path="export")
    def export_list(self, request: Request) -> StreamingHttpResponse:
        """The runs that match, as CSV or JSON Lines."""
        return exports.export_runs(actor(request), read_query(exports.RunExportQuery, request))

    @extend_schema(parameters=query_schema(exports.CandidateExportQuery), responses=BINARY)
    @action(detail=True)
    def export(self, request: Request, pk: str) -> StreamingHttpResponse:
        """The candidates that match, as CSV or JSON Lines."""
        return exports.export_candidates(self.get_object(), read_query(exports.CandidateExportQuery, request))

    @extend_schema(responses=BINARY)
    @action(detail=True)
    def report(self, request: Request, pk: str) -> FileResponse:
        """The run as one HTML file."""
        return report.download(self.get_object())

    @extend_schema(parameters=query_schema(winner.WinnerQuery), responses=BINARY)
    @action(detail=True)
    def winner(self, request: Request, pk: str) -> FileResponse:
        """A zip of the best candidate in its experiment's folder."""
        return winner.download(self.get_object(), **read_query(winner.WinnerQuery, request))

    @extend_schema(responses=serializers.ProgressSerializer)
    @action(detail=True)
    def progress(self, request: Request, pk: str) -> HttpResponse:
        """The best score over time, and an even sample of the valid candidates."""
        return long_answer(selectors.progress(self.get_object(), whole=True))

    @extend_schema(parameters=query_schema(EventsQuery), responses=serializers.EventSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def events(self, request: Request, pk: str) -> Response:
        """The run's log."""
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
        """The files that the run left, such as reports."""
        return self.page_of(self.get_object().artifacts.all(), serializers.ArtifactSerializer)

    @extend_schema(operation_id="runs_artifact", responses=BINARY)
    @action(detail=True, url_path=f"artifacts/(?P<artifact_id>{ID})")
    def artifact(self, request: Request, pk: str, artifact_id: str) -> FileResponse:
        """The content of one such file."""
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
