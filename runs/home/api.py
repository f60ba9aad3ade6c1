from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.base import actor
from runs.alerts.api import AlertSerializer
from runs.home.overview import overview


class RunningSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="run.pk")
    name = serializers.CharField(source="run.name")
    team = serializers.CharField(source="run.team")
    backend = serializers.CharField(source="run.backend")
    state = serializers.CharField(source="run.state")
    headline = serializers.CharField(
        source="watch.headline", help_text="How far it is, in its backend's terms."
    )
    candidates = serializers.IntegerField(source="run.candidate_count")
    best_score = serializers.FloatField(source="run.best_score", allow_null=True)
    sparkline = serializers.ListField(
        child=serializers.FloatField(), help_text="The best so far, at even steps."
    )
    done = serializers.FloatField(allow_null=True, help_text="From 0 to 1.")
    seconds_left = serializers.FloatField(allow_null=True)
    cost = serializers.FloatField(source="run.cost", allow_null=True, help_text="In US dollars, where known.")
    unpriced_calls = serializers.IntegerField(source="run.unpriced_calls")
    spend = serializers.CharField(help_text="In words, and in the backend's own unit if it has one.")


class AttentionSerializer(serializers.Serializer[Any]):
    alert = AlertSerializer()
    action = serializers.CharField(
        source="remedy.action", help_text="The run's action that fixes it, if any."
    )


class BestSerializer(serializers.Serializer[Any]):
    run = serializers.IntegerField(source="run.pk")
    name = serializers.CharField(source="run.name")
    number = serializers.IntegerField(source="run.best_number")
    score = serializers.FloatField(source="run.best_score")
    first_score = serializers.FloatField(allow_null=True)
    found_at = serializers.DateTimeField()


class CreditsSerializer(serializers.Serializer[Any]):
    connection = serializers.IntegerField(source="balance.pk")
    name = serializers.CharField(source="balance.connection.name")
    team = serializers.CharField(source="balance.connection.team")
    left = serializers.FloatField(source="balance.left", allow_null=True)
    granted = serializers.FloatField(source="balance.granted", allow_null=True)
    is_low = serializers.BooleanField(source="balance.is_low")
    read_at = serializers.DateTimeField(source="balance.read_at", allow_null=True)
    error = serializers.CharField(source="balance.error")


class HomeSerializer(serializers.Serializer[Any]):
    no_worker = serializers.CharField(help_text="A warning, if work waits for want of a worker.")
    undelivered = serializers.BooleanField(help_text="Whether sending alerts to a destination is failing.")
    running = RunningSerializer(many=True)
    running_count = serializers.IntegerField()
    attention = AttentionSerializer(many=True)
    attention_count = serializers.IntegerField()
    bests = BestSerializer(many=True)
    credits = CreditsSerializer(many=True)


class HomeView(APIView):
    @extend_schema(operation_id="home", responses=HomeSerializer)
    def get(self, request: Request) -> Response:
        """What is running, what needs attention, recent bests and cloud credits."""
        return Response(HomeSerializer(overview(actor(request)), context={"request": request}).data)


urlpatterns = [path("home/", HomeView.as_view(), name="api-home")]
