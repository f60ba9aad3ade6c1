from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from fleet.trust import reviewing, selectors
from portal.api.base import actor
from runs.models import Run


class HoldoutSerializer(serializers.Serializer[Any]):
    score = serializers.FloatField(allow_null=True)
    valid = serializers.BooleanField()
    error = serializers.CharField()


class ReviewedSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField(source="candidate.number")
    score = serializers.FloatField(source="candidate.score", allow_null=True, help_text="From the search.")
    flag = serializers.CharField(source="candidate.flag")
    objection = serializers.CharField(help_text="Why it is flagged.")
    repeats = serializers.ListField(child=serializers.FloatField(allow_null=True), help_text="Null: invalid.")
    summary = serializers.CharField()
    holdout = HoldoutSerializer(allow_null=True)


class WinnersSerializer(serializers.Serializer[Any]):
    checking = serializers.BooleanField(help_text="Whether evaluations are under way.")
    finalists = ReviewedSerializer(many=True, help_text="Best first, then the seed.")
    flagged = ReviewedSerializer(many=True, help_text=f"The first {selectors.MOST_FLAGGED_SHOWN}.")


class Winners(APIView):
    @extend_schema(operation_id="runs_winners", responses=WinnersSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """The run's finalists with their repeats and hold-out scores, and the flagged candidates."""
        run = get_object_or_404(Run.visible_to(actor(request)), pk=pk)
        found = {"checking": reviewing.is_waiting(run.pk), **selectors.winners(run)}
        return Response(WinnersSerializer(found).data)


urlpatterns = [path("runs/<int:pk>/winners/", Winners.as_view(), name="api-run-winners")]
