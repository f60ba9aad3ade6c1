from typing import Any

from django.urls import include, path
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from fleet.models import Machine
from fleet.status import status
from portal.api.base import actor
from portal.models import Worker


class ProtectionSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    in_force = serializers.BooleanField()
    detail = serializers.CharField()


class MachineSerializer(serializers.ModelSerializer[Machine]):
    protections = ProtectionSerializer(many=True)

    class Meta:
        model = Machine
        fields = ["host", "started_at", "protections"]


class MachineList(generics.ListAPIView[Machine]):
    """The machines that evaluate, and the protections in force on each."""

    queryset = Machine.objects.all()
    serializer_class = MachineSerializer


class WorkerSerializer(serializers.ModelSerializer[Worker]):
    queues = serializers.ListField(child=serializers.CharField())
    labels = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Worker
        fields = ["host", "pid", "queues", "labels", "slots", "started_at", "seen_at"]


class QueueSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    work = serializers.CharField()
    listeners = serializers.IntegerField()
    load = serializers.CharField()


class FleetEvaluationsSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    run = serializers.IntegerField(source="run.pk", allow_null=True, help_text="Null for others' work.")
    running = serializers.IntegerField()
    waiting = serializers.IntegerField()
    hosts = serializers.ListField(child=serializers.CharField())


class FleetSerializer(serializers.Serializer[Any]):
    warning = serializers.CharField(help_text="Empty unless a queue has no worker.")
    workers = WorkerSerializer(many=True)
    silent_workers = WorkerSerializer(many=True)
    queues = QueueSerializer(many=True)
    evaluations = FleetEvaluationsSerializer(many=True)
    machines = MachineSerializer(many=True)


class FleetView(APIView):
    @extend_schema(operation_id="fleet", responses=FleetSerializer)
    def get(self, request: Request) -> Response:
        """Workers, queues, evaluations and sandbox protections."""
        return Response(FleetSerializer(status(actor(request))).data)


urlpatterns = [
    path("", include("fleet.money.api")),
    path("fleet/", FleetView.as_view(), name="api-fleet"),
    path("machines/", MachineList.as_view(), name="api-machines"),
]
