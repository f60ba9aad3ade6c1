from typing import Any

from django.urls import path
from rest_framework import generics, serializers

from fleet.models import Machine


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


urlpatterns = [path("machines/", MachineList.as_view(), name="api-machines")]
