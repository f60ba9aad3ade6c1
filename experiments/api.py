from contextlib import nullcontext
from typing import Any

from django.http import FileResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import routers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from experiments import forms, selectors, services, uploads
from experiments.folders import Folder, default_name
from experiments.launchers import launchers, notes_on_test
from experiments.leaderboard import LeaderboardViewSet
from experiments.models import Experiment, Version
from fleet import labels
from fleet.forms import GrantForm
from fleet.models import Grant, Job
from portal.api.base import (
    BINARY,
    ID,
    ScopedViewSet,
    actor,
    body,
    form_schema,
    query_schema,
    read_form,
    read_query,
)
from portal.models import Role
from portal.previews import ConfirmForm
from portal.services.access import choose_team
from runs.serializers import RunDetailSerializer


class GrantSerializer(serializers.ModelSerializer[Grant]):
    class Meta:
        model = Grant
        fields = ["network", "gpu", "read_paths"]


class ExperimentSerializer(serializers.ModelSerializer[Experiment]):
    team = serializers.CharField()
    grant = GrantSerializer()

    class Meta:
        model = Experiment
        fields = ["id", "name", "team", "latest_number", "grant", "updated_at"]


class VersionSerializer(serializers.ModelSerializer[Version]):
    created_by = serializers.CharField()

    class Meta:
        model = Version
        fields = ["experiment", "number", "note", "created_by", "created_at"]


class VersionDetailSerializer(VersionSerializer):
    url = serializers.CharField(source="get_absolute_url", help_text="Its page, from the site's root.")
    files = serializers.DictField(source="evaluator.files")
    left_out = serializers.ListField(child=serializers.CharField())
    warnings = serializers.ListField(source="config.warnings", child=serializers.CharField())
    evolved = serializers.ListField(source="config.evolved", child=serializers.CharField())
    candidates = serializers.IntegerField(
        source="config.candidates", help_text="What max_iterations comes to."
    )

    class Meta(VersionSerializer.Meta):
        fields = [
            *VersionSerializer.Meta.fields,
            "url",
            "config_path",
            "files",
            "left_out",
            "warnings",
            "evolved",
            "candidates",
        ]


class JobSerializer(serializers.ModelSerializer[Job]):
    notes = serializers.SerializerMethodField(help_text="What backends add about the folder, once scored.")
    obstacle = serializers.SerializerMethodField(help_text="Why no worker can take it, if none can.")

    class Meta:
        model = Job
        fields = ["id", "outcome", "notes", "obstacle"]
        extra_kwargs = {
            "outcome": {"help_text": "Null until it is scored. Holds `fault` if it could not be."}
        }

    def get_notes(self, job: Job) -> list[str]:
        return notes_on_test(job.evaluator.version) if job.outcome else []

    def get_obstacle(self, job: Job) -> str:
        return "" if job.outcome else labels.obstacle(job.evaluator)


class ExperimentViewSet(ScopedViewSet[Experiment]):
    """Your teams' experiments: folders with a program, an evaluator and a prompt."""

    queryset = Experiment.objects.select_related("team", "grant")
    serializer_class = ExperimentSerializer

    @extend_schema(
        request=form_schema(forms.UploadForm, media_type="multipart/form-data"),
        responses={201: VersionDetailSerializer},
    )
    def create(self, request: Request) -> Response:
        """Upload an experiment's folder."""
        values = read_form(forms.UploadForm, body(request))
        file, config = values["file"], values["config"] or None
        team = choose_team(actor(request), Role.MEMBER, values["team"])
        name = values["name"] or services.own_name(
            actor=actor(request), team=team, name=default_name(file.name)
        )
        kept = selectors.unchanged_files(actor(request), values["unchanged"]) if values["unchanged"] else []
        if values["listing"]:
            source: Any = nullcontext(uploads.folder(values["listing"], config, file, file.size))
        else:
            source = Folder.from_archive(file.file, config, kept)
        with source as folder:
            version = services.save_folder(actor=actor(request), team=team, name=name, folder=folder)
        return Response(VersionDetailSerializer(version).data, status=201)

    @extend_schema(
        request=form_schema(forms.ListingForm),
        responses=inline_serializer(
            "Wanted", {"wanted": serializers.ListField(child=serializers.IntegerField())}
        ),
    )
    @action(detail=False, methods=["post"])
    def wanted(self, request: Request) -> Response:
        """Which entries of a folder's listing to upload, in order. Stores nothing."""
        values = read_form(forms.ListingForm, body(request))
        return Response({"wanted": uploads.wanted(values["listing"], values["config"] or None)})

    @extend_schema(request=form_schema(forms.ExampleForm), responses={201: VersionDetailSerializer})
    @action(detail=False, methods=["post"], url_path="from-example")
    def from_example(self, request: Request) -> Response:
        """Make an experiment from the template or an example."""
        values = read_form(forms.ExampleForm, body(request))
        values["team"] = choose_team(actor(request), Role.MEMBER, values["team"])
        return Response(
            VersionDetailSerializer(services.copy_example(actor=actor(request), **values)).data, status=201
        )

    @extend_schema(responses=VersionSerializer(many=True))
    @action(detail=True)
    def versions(self, request: Request, pk: str) -> Response:
        """Each upload or edit that changed something."""
        return self.page_of(self.get_object().versions.select_related("created_by"), VersionSerializer)

    @extend_schema(operation_id="experiments_version", responses=VersionDetailSerializer)
    @action(detail=True, url_path="versions/(?P<number>[0-9]{1,9})")
    def one_version(self, request: Request, pk: str, number: str) -> Response:
        """One version, with the list of its files."""
        return Response(VersionDetailSerializer(self.get_object().version(int(number))).data)

    @extend_schema(parameters=query_schema(forms.FileQuery), responses=BINARY)
    @action(detail=True)
    def file(self, request: Request, pk: str) -> FileResponse:
        """The content of one file."""
        experiment, query = self.get_object(), read_query(forms.FileQuery, request)
        return selectors.download_file(experiment.version(query["version"]), query["path"])

    @extend_schema(request=form_schema(forms.EditForm), responses={201: VersionDetailSerializer})
    @file.mapping.post
    def edit(self, request: Request, pk: str) -> Response:
        """Write or delete one file, which makes a version."""
        experiment = self.get_object()
        version = services.edit_file(
            actor=actor(request), experiment=experiment, **read_form(forms.EditForm, body(request))
        )
        return Response(VersionDetailSerializer(version).data, status=201)

    @extend_schema(request=form_schema(GrantForm))
    @action(detail=True, methods=["put"])
    def grant(self, request: Request, pk: str) -> Response:
        """Set what the evaluator may reach. For site administrators."""
        experiment = self.get_object()
        services.set_grant(actor=actor(request), experiment=experiment, **read_form(GrantForm, body(request)))
        return Response(ExperimentSerializer(experiment).data)

    @extend_schema(request=form_schema(forms.EvaluateForm), responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def evaluations(self, request: Request, pk: str) -> Response:
        """Score one program. Poll the evaluation for its outcome."""
        experiment, values = self.get_object(), read_form(forms.EvaluateForm, body(request))
        values["version"] = experiment.version(values["version"])
        return Response(JobSerializer(services.evaluate(actor=actor(request), **values)).data, status=202)

    @extend_schema(operation_id="experiments_evaluation", responses=JobSerializer)
    @action(detail=True, url_path=f"evaluations/(?P<job_id>{ID})")
    def evaluation(self, request: Request, pk: str, job_id: str) -> Response:
        """An evaluation, with its outcome once it is scored."""
        return Response(
            JobSerializer(get_object_or_404(selectors.evaluations(self.get_object()), pk=job_id)).data
        )

    @extend_schema(
        request=form_schema(
            forms.LaunchForm, ConfirmForm, *(launcher.options_form for launcher in launchers.values())
        ),
        responses={200: dict, 201: RunDetailSerializer},
    )
    @action(detail=True, methods=["post"])
    def launch(self, request: Request, pk: str) -> Response:
        """Start a run. With `dry_run`, only say what would be started."""
        experiment, data = self.get_object(), body(request)
        confirmed, dry_run = ConfirmForm.take_from(data)
        values = read_form(
            forms.LaunchForm, {n: data.pop(n) for n in forms.LaunchForm.base_fields if n in data}
        )
        launcher = launchers.named(values["backend"] or "fleet")
        version, options = experiment.version(values["version"]), read_form(launcher.options_form, data)
        options["start_from"] = values["start_from"]
        wanted = {"version": version, "launcher": launcher, "name": values["name"], "options": options}
        if dry_run:
            return Response(services.preview(actor=actor(request), **wanted).as_document())
        run = services.launch(actor=actor(request), confirmed=confirmed, **wanted)
        return Response(RunDetailSerializer(run, context={"request": request}).data, status=201)


router = routers.SimpleRouter()
router.register("experiments", ExperimentViewSet, "api-experiment")
leaderboard = LeaderboardViewSet.as_view({"get": "leaderboard"}, detail=True)
urlpatterns: list[Any] = [
    *router.urls,
    path("experiments/<int:pk>/leaderboard/", leaderboard, name="api-experiment-leaderboard"),
]
