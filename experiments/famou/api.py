from typing import Any, TypeVar

from django import forms as django_forms
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from pydantic import BaseModel, Field, ValidationError
from rest_framework import routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from experiments.famou import accounts, adopting, forms, reading
from experiments.famou.hybrid import lending
from experiments.famou.hybrid.loop import Answer, Id, Report
from experiments.famou.models import TraceLine
from fleet.sandbox import Outcome
from portal.api.base import BINARY, ID, actor, body, form_schema, query_schema, read_form, read_query
from portal.api.pagination import Pagination
from portal.errors import InvalidArgumentError
from portal.models import Role, Team
from portal.services.access import choose_team
from runs.models import Run
from runs.serializers import RunDetailSerializer

B = TypeVar("B", bound=BaseModel)


class LeaseWanted(BaseModel):
    host: str = Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")


class Leased(BaseModel):
    lease: Id


class Turn(Leased, Report):
    pass


class Tested(BaseModel):
    outcome: Outcome


class TraceSerializer(serializers.ModelSerializer[TraceLine]):
    class Meta:
        model = TraceLine
        fields = ["id", "at", "text"]


def _read(shape: type[B], request: Request) -> B:
    try:
        return shape.model_validate(body(request))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidArgumentError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None


def _account(form: type[django_forms.Form], request: Request) -> tuple[Team, dict[str, Any]]:
    user, values = actor(request), read_form(form, body(request))
    if values["connection"] and not values["team"]:
        return get_object_or_404(accounts.stored_connections(user), pk=values["connection"]).team, values
    return choose_team(user, Role.MEMBER, values["team"]), values


class AccountViewSet(viewsets.ViewSet):
    """These are POSTs because they may carry a key, which does not belong in an address."""

    @extend_schema(request=form_schema(forms.TeamAccountForm), responses=dict)
    @action(detail=False, methods=["post"])
    def account(self, request: Request) -> Response:
        """Identity, credits and their expiry dates, as Famou gives them."""
        return Response(
            accounts.describe(accounts.visit(actor(request), *_account(forms.TeamAccountForm, request)))
        )

    @extend_schema(request=form_schema(forms.ListForm), responses=dict)
    @action(detail=False, methods=["post"])
    def experiments(self, request: Request) -> Response:
        """The account's experiments under `results`, wherever they were started."""
        team, values = _account(forms.ListForm, request)
        return Response({"results": adopting.listing(actor=actor(request), team=team, values=values)})

    @extend_schema(request=form_schema(forms.AdoptForm), responses=RunDetailSerializer)
    @action(detail=False, methods=["post"])
    def adopt(self, request: Request) -> Response:
        """Follow an experiment that was started elsewhere."""
        team, values = _account(forms.AdoptForm, request)
        run = adopting.adopt(actor=actor(request), team=team, values=values)
        return Response(RunDetailSerializer(run, context={"request": request}).data)

    @extend_schema(request=form_schema(forms.AllowanceForm), responses=dict)
    @action(detail=False, methods=["put"], url_path=f"connections/(?P<connection_id>{ID})/allowance")
    def allowance(self, request: Request, connection_id: str) -> Response:
        """Set a connection's limit on evaluation_wait_hours. For owners."""
        connection = get_object_or_404(accounts.stored_connections(actor(request)), pk=connection_id)
        values = read_form(forms.AllowanceForm, body(request))
        accounts.set_allowance(actor=actor(request), connection=connection, **values)
        return Response(values)


@extend_schema_view(list=extend_schema(operation_id="runs_famou_status"))
class FamouRunViewSet(viewsets.ViewSet):
    pagination_class = Pagination  # tells the schema that the trace comes in pages

    def _run(self) -> Run:
        return get_object_or_404(Run.visible_to(actor(self.request)), pk=self.kwargs["pk"])

    @extend_schema(responses=dict)
    def list(self, request: Request, pk: str) -> Response:
        """Status, iterations, progress, stage, credits and the evaluator's health, as last polled."""
        return Response(reading.status(self._run()))

    @extend_schema(parameters=query_schema(forms.TopForm), responses=dict)
    @action(detail=False)
    def leaderboard(self, request: Request, pk: str) -> Response:
        """Famou's own ranking under `results`, without code."""
        return Response({"results": reading.leaderboard(self._run(), **read_query(forms.TopForm, request))})

    @extend_schema(responses=dict)
    @action(detail=False)
    def manifest(self, request: Request, pk: str) -> Response:
        return Response(reading.manifest(self._run()))

    @extend_schema(responses=BINARY)
    @action(detail=False)
    def report(self, request: Request, pk: str) -> FileResponse:
        return reading.report(self._run())

    @extend_schema(responses=BINARY)
    @action(detail=False)
    def log(self, request: Request, pk: str) -> FileResponse:
        return reading.log_file(self._run())

    @extend_schema(responses=TraceSerializer(many=True))
    @action(detail=False, url_path="evaluator/trace")
    def trace(self, request: Request, pk: str) -> Response:
        """The hybrid evaluator's trace, newest first, in pages."""
        paginator = Pagination(None)
        page = paginator.paginate_queryset(TraceLine.objects.filter(hybrid=self._run().pk).reverse(), request)
        return paginator.get_paginated_response(TraceSerializer(page, many=True).data)

    @extend_schema(request=LeaseWanted, responses=dict)
    @action(detail=False, methods=["post"], url_path="evaluator/lease")
    def lease(self, request: Request, pk: str) -> Response:
        """Become the one evaluator of a run that is evaluated on a user's machine."""
        run = self._run()
        return Response(lending.lend(actor=actor(request), run=run, host=_read(LeaseWanted, request).host))

    @extend_schema(request=Tested, responses={204: None})
    @action(detail=False, methods=["post"], url_path="evaluator/test")
    def test(self, request: Request, pk: str) -> Response:
        """Report the local test. A valid score lets the submission go ahead."""
        lending.report_test(actor=actor(request), run=self._run(), outcome=_read(Tested, request).outcome)
        return Response(status=204)

    @extend_schema(request=Turn, responses=Answer)
    @action(detail=False, methods=["post"], url_path="evaluator/turn")
    def turn(self, request: Request, pk: str) -> Response:
        """Hand in results, keep the lease, and take more work. Safe to repeat."""
        run, turn = self._run(), _read(Turn, request)
        return Response(
            lending.turn(actor=actor(request), run=run, lease_id=turn.lease, report=turn).model_dump()
        )

    @extend_schema(request=Leased, responses={204: None})
    @action(detail=False, methods=["post"], url_path="evaluator/release")
    def release(self, request: Request, pk: str) -> Response:
        lending.give_back(actor=actor(request), run=self._run(), lease_id=_read(Leased, request).lease)
        return Response(status=204)


router = routers.SimpleRouter()
router.register("famou", AccountViewSet, "api-famou")
router.register(f"runs/(?P<pk>{ID})/famou", FamouRunViewSet, "api-famou-run")
urlpatterns: list[Any] = router.urls
