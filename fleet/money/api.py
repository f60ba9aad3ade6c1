from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import routers, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.models import Spending
from fleet.money import spending
from fleet.money.forms import BudgetForm
from portal.api.base import ScopedViewSet, actor, body, form_schema, read_form
from portal.models import Team


class MonthSerializer(serializers.ModelSerializer[Spending]):
    class Meta:
        model = Spending
        fields = ["month", "calls", "cost", "unpriced_calls"]


class TeamSpendingSerializer(serializers.ModelSerializer[Team]):
    months = MonthSerializer(source="spending", many=True, help_text="The latest first.")

    class Meta:
        model = Team
        fields = ["id", "name", "monthly_budget", "months"]


class SpendingViewSet(ScopedViewSet[Team]):
    """What each team's model calls on the fleet have cost, in US dollars, and its budget."""

    queryset = Team.objects.prefetch_related(spending.LATEST_FIRST)
    serializer_class = TeamSpendingSerializer

    @extend_schema(request=form_schema(BudgetForm))
    def update(self, request: Request, pk: str) -> Response:
        """Set the team's monthly budget, or with no value remove it."""
        team = self.get_object()
        spending.set_budget(actor=actor(request), team=team, **read_form(BudgetForm, body(request)))
        return Response(self.get_serializer(team).data)


router = routers.SimpleRouter()
router.register("spending", SpendingViewSet, "api-spending")
urlpatterns: list[Any] = router.urls
