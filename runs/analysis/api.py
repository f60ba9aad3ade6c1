from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from portal.api.base import ScopedViewSet, actor, long_answer, query_schema, read_query
from runs.analysis import comparing, failures, forms, lineage, metrics, yields
from runs.models import Run


class AnalysisViewSet(ScopedViewSet[Run]):
    queryset = Run.objects.all()
    filter_backends = []
    pagination_class = None

    @extend_schema(parameters=query_schema(forms.LineageQuery), responses=lineage.Lineage)
    def lineage(self, request: Request, pk: int) -> HttpResponse:
        """The path from the seed to a candidate, by main parents. A candidate's address has its diff."""
        return long_answer(
            lineage.lineage(self.get_object(), whole=True, **read_query(forms.LineageQuery, request))
        )

    @extend_schema(responses=yields.Yields)
    def yields(self, request: Request, pk: int) -> HttpResponse:
        """What each model, kind of edit and island produced. `cost` is of the calls whose cost is known."""
        return long_answer(yields.yields(self.get_object(), whole=True))

    @extend_schema(responses=failures.Failures)
    def failures(self, request: Request, pk: int) -> HttpResponse:
        """Invalid and flagged candidates by cause, commonest first."""
        return long_answer(failures.failures(self.get_object()))

    @extend_schema(parameters=query_schema(forms.ScatterQuery), responses=metrics.Scatter)
    def metrics(self, request: Request, pk: int) -> HttpResponse:
        """Two metrics against each other, with their Pareto front."""
        return long_answer(
            metrics.scatter(self.get_object(), whole=True, **read_query(forms.ScatterQuery, request))
        )

    @extend_schema(parameters=query_schema(forms.CompareQuery), responses=comparing.Comparison)
    def compare(self, request: Request) -> HttpResponse:
        """The progress of several runs, and how two of them differ in setup and in their winners."""
        return long_answer(
            comparing.compare(actor(request), whole=True, **read_query(forms.CompareQuery, request))
        )


urlpatterns = [
    path("compare/", AnalysisViewSet.as_view({"get": "compare"}, detail=True), name="api-compare"),
    *[
        path(
            f"runs/<int:pk>/{name}/",
            AnalysisViewSet.as_view({"get": name}, detail=True),
            name=f"api-run-{name}",
        )
        for name in ("lineage", "yields", "failures", "metrics")
    ],
]
