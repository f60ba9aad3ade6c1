import io
from dataclasses import asdict
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import routers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import ScopedViewSet, actor, body, form_schema, read_form
from portal.models import Role
from portal.services.access import choose_team, require_site_admin
from runs.ingest import forms, mirrors, services
from runs.ingest.contract import readers
from runs.ingest.models import Damage, Feed, MirroredFile, Origin
from runs.models import Run

MULTIPART = "multipart/form-data"


class ImportSerializer(serializers.ModelSerializer[Feed]):
    team = serializers.CharField()
    created_by = serializers.CharField()
    busy = serializers.BooleanField(help_text="Whether runs are still to be found or read.")

    class Meta:
        model = Feed
        fields = ("id", "team", "way", "location", "followed", "busy", "problem", "created_by", "created_at")


class SourceSerializer(serializers.ModelSerializer[Origin]):
    way = serializers.CharField(source="feed.way")
    format = serializers.CharField(source="run.backend")
    location = serializers.CharField(source="__str__")
    due = serializers.BooleanField(help_text="Whether there is something still to read.")
    percent_read = serializers.IntegerField(allow_null=True, help_text="During the first reading.")

    class Meta:
        model = Origin
        fields = (
            *("run", "way", "format", "location", "path", "due", "percent_read", "read_at"),
            *("vanished", "replaced", "problem", "process", "liveness", "heard_at"),
        )


class DamageSerializer(serializers.ModelSerializer[Damage]):
    class Meta:
        model = Damage
        fields = ("path", "line", "message")


class MirroredFileSerializer(serializers.ModelSerializer[MirroredFile]):
    path = serializers.CharField(source="__str__")

    class Meta:
        model = MirroredFile
        fields = ("path", "size", "checksum", "stamp")


class ImportViewSet(ScopedViewSet[Feed]):
    """Root folders, uploaded archives and the folders that `skerry ingest` mirrors."""

    queryset = Feed.objects.select_related("team", "created_by")
    serializer_class = ImportSerializer

    def _values(self, form: type[forms.TeamForm]) -> dict[str, Any]:
        user = actor(self.request)
        values = read_form(form, body(self.request), user=user)
        return {**values, "actor": user, "team": choose_team(user, Role.MEMBER, values["team"])}

    @extend_schema(
        request=form_schema(forms.ArchiveForm, media_type=MULTIPART), responses={202: ImportSerializer}
    )
    @action(detail=False, methods=["post"])
    def archives(self, request: Request) -> Response:
        """Upload an archive. It has been read once `busy` is false."""
        values = self._values(forms.ArchiveForm)
        file = values.pop("file")
        feed = services.upload_archive(**values, name=file.name, content=file)
        return Response(ImportSerializer(feed).data, status=202)

    @extend_schema(request=form_schema(forms.RootForm), responses={201: ImportSerializer})
    @action(detail=False, methods=["post"])
    def roots(self, request: Request) -> Response:
        """Follow a folder on the server. For site administrators."""
        require_site_admin(actor(request))
        return Response(ImportSerializer(services.add_root(**self._values(forms.RootForm))).data, status=201)

    def destroy(self, request: Request, pk: str) -> Response:
        """Stop following a root folder. Its runs stay."""
        services.remove_root(actor=actor(request), feed=self.get_object())
        return Response(status=204)

    @extend_schema(request=form_schema(forms.MirrorForm))
    @action(detail=False, methods=["post"])
    def mirrors(self, request: Request) -> Response:
        """Find or begin the caller's mirror of a folder."""
        return Response(ImportSerializer(services.open_mirror(**self._values(forms.MirrorForm))).data)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=False)
    def formats(self, request: Request) -> Response:
        """For each format, its label and the patterns by which its runs are found, sent and watched."""
        return Response({name: {"label": r.label, "layout": asdict(r.layout)} for name, r in readers.items()})

    @extend_schema(responses=SourceSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def sources(self, request: Request, pk: str) -> Response:
        return self.page_of(self.get_object().origins.select_related("run"), SourceSerializer)

    @extend_schema(request=form_schema(forms.MirroredRunForm), responses=SourceSerializer)
    @sources.mapping.post
    def add_source(self, request: Request, pk: str) -> Response:
        """Find or add a run of a mirror."""
        feed, values = self.get_object(), read_form(forms.MirroredRunForm, body(request))
        origin = services.add_mirrored_run(
            actor=actor(request), feed=feed, path=values["path"], format_name=values["format"]
        )
        return Response(SourceSerializer(origin).data)


class SourceViewSet(ScopedViewSet[Origin]):
    """Where each imported run is read from, by the run's id."""

    queryset = Origin.objects.select_related("feed", "run")
    serializer_class = SourceSerializer

    @extend_schema(responses=DamageSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def damage(self, request: Request, pk: str) -> Response:
        """The files and lines that could not be read. Line 0 is a whole file."""
        run = get_object_or_404(Run.visible_to(actor(request)), pk=pk)
        return self.page_of(run.damage.all(), DamageSerializer)

    @extend_schema(responses=MirroredFileSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def files(self, request: Request, pk: str) -> Response:
        """What the portal holds of a mirrored run."""
        return self.page_of(mirrors.files_of(self.get_object()), MirroredFileSerializer)

    @extend_schema(request=form_schema(forms.FilesForm, media_type=MULTIPART), responses={204: None})
    @files.mapping.post
    def send_files(self, request: Request, pk: str) -> Response:
        """Replace, extend and remove files of a mirrored run. They are read after the next report."""
        origin, values = self.get_object(), read_form(forms.FilesForm, body(request))
        services.send_files(
            actor=actor(request),
            origin=origin,
            parts=values["parts"] or [],
            removed=values["removed"] or [],
            content=values["content"] or io.BytesIO(),
        )
        return Response(status=204)

    @extend_schema(request=form_schema(forms.ReportForm))
    @action(detail=True, methods=["post"])
    def report(self, request: Request, pk: str) -> Response:
        """Say that all files are sent, and whether the run's process is alive."""
        origin, values = self.get_object(), read_form(forms.ReportForm, body(request))
        values["finding"] = values["finding"] and values["finding"].model_dump(mode="json")
        services.report(actor=actor(request), origin=origin, **values)
        return Response(SourceSerializer(self.get_object()).data)


router = routers.SimpleRouter()
router.register("imports", ImportViewSet, "api-import")
router.register("sources", SourceViewSet, "api-source")
urlpatterns: list[Any] = router.urls
